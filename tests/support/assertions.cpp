#include "support/assertions.h"

#include <infiniband/verbenadv.h>

#include <array>
#include <ostream>
#include <sstream>

std::ostream& operator<<(std::ostream& out, ibv_wc_status status) {
  return out << ibv_wc_status_str(status);
}

std::ostream& operator<<(std::ostream& out, ibv_qp_state state) {
  constexpr std::array kNames = {"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR", "UNKNOWN"};
  return out << kNames.at(state);
}

namespace verbena::test {
namespace {

testing::AssertionResult judge(const ibv_wc& completion, bool as_expected) {
  if (as_expected) return testing::AssertionSuccess();
  std::ostringstream text;
  text << "request " << completion.wr_id << " ended with \"" << completion.status << '"';
  if (completion.status == IBV_WC_SUCCESS) {
    text << ", opcode " << completion.opcode << " and " << completion.byte_len << " bytes";
  } else {
    text << " [" << verbenadv_last_error() << "]";
  }
  return testing::AssertionFailure() << text.str();
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const Event& event) {
  return out << ibv_event_type_str(event.type) << " on " << event.object;
}

testing::AssertionResult succeeded(const ibv_wc& completion, ibv_wc_opcode opcode,
                                   std::uint64_t id) {
  return judge(completion, completion.status == IBV_WC_SUCCESS && completion.opcode == opcode &&
                               completion.wr_id == id);
}

testing::AssertionResult received(const ibv_wc& completion, std::size_t length, std::uint64_t id) {
  return judge(completion, succeeded(completion, IBV_WC_RECV, id) && completion.byte_len == length);
}

testing::AssertionResult failed(const ibv_wc& completion, ibv_wc_status status, std::uint64_t id) {
  return judge(completion, completion.status == status && completion.wr_id == id);
}

testing::AssertionResult flushed(const ibv_wc& completion, std::uint64_t id) {
  return failed(completion, IBV_WC_WR_FLUSH_ERR, id);
}

testing::AssertionResult delivers(const Endpoint& sender, const Endpoint& receiver) {
  constexpr std::uint64_t kId = 0xde11;
  constexpr std::size_t kLength = 24;
  static thread_local std::uint32_t seed = 0;
  const Bytes message = pattern(kLength, ++seed);
  const std::size_t length = receiver.header_size() + kLength;

  // At the ends of the buffers, away from what the test has put there.
  receiver.post_receive({receiver.sge(length, receiver.buffer().size() - length)}, kId);
  sender.post({.local = {sender.stage(message, sender.buffer().size() - kLength)}, .id = kId});
  if (auto sent = succeeded(sender.next_send(), IBV_WC_SEND, kId); !sent) return sent;
  if (auto arrived = received(receiver.next_receive(), length, kId); !arrived) return arrived;
  const Bytes found = receiver.read(kLength, receiver.buffer().size() - kLength);
  if (found == message) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "sent " << message << ", received " << found;
}

testing::AssertionResult mentions(std::string_view text,
                                  std::initializer_list<std::string_view> words) {
  for (const std::string_view wanted : words) {
    if (text.find(wanted) == std::string_view::npos) {
      return testing::AssertionFailure() << '"' << wanted << "\" is not in \"" << text << '"';
    }
  }
  return testing::AssertionSuccess() << "the text is \"" << text << '"';
}

testing::AssertionResult reason_mentions(std::initializer_list<std::string_view> words) {
  return mentions(verbenadv_last_error(), words);
}

std::string hex(std::uint64_t value) {
  std::ostringstream text;
  text << std::hex << value;
  return text.str();
}

}  // namespace verbena::test
