// What the tests assert, with failures that read in the terms of the verbs.
#pragma once

#include <gtest/gtest.h>
#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <string>
#include <string_view>

#include "support/endpoint.h"
#include "support/wait.h"

// GoogleTest looks for these in the namespace of their argument.
std::ostream& operator<<(std::ostream& out, ibv_wc_status status);
std::ostream& operator<<(std::ostream& out, ibv_qp_state state);

namespace verbena::test {

std::ostream& operator<<(std::ostream& out, const Event& event);

testing::AssertionResult succeeded(const ibv_wc& completion, ibv_wc_opcode opcode,
                                   std::uint64_t id = 0);
// A successful IBV_WC_RECV of that many bytes.
testing::AssertionResult received(const ibv_wc& completion, std::size_t length,
                                  std::uint64_t id = 0);
testing::AssertionResult failed(const ibv_wc& completion, ibv_wc_status status,
                                std::uint64_t id = 0);
testing::AssertionResult flushed(const ibv_wc& completion, std::uint64_t id = 0);

// Sends a new message and checks both completions and the bytes. QPs keep order, so this also
// shows that all that was posted earlier has been dealt with, and left no completion.
testing::AssertionResult delivers(const Endpoint& sender, const Endpoint& receiver);

testing::AssertionResult mentions(std::string_view text,
                                  std::initializer_list<std::string_view> words);
// Looks in verbenadv_last_error().
testing::AssertionResult reason_mentions(std::initializer_list<std::string_view> words);

// As reasons spell keys and QP numbers, without the prefix or padding.
std::string hex(std::uint64_t value);

}  // namespace verbena::test
