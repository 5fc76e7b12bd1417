// Running one test on several QP types, through both posting APIs.
#pragma once

#include <gtest/gtest.h>

#include <initializer_list>
#include <iosfwd>
#include <string>
#include <vector>

#include "support/endpoint.h"

namespace verbena::test {

struct Transport {
  ibv_qp_type type;
  Api api;
};

std::string type_name(ibv_qp_type type);
// Such as "RC_post"; testing::PrintToStringParamName puts it in the test's name.
std::ostream& operator<<(std::ostream& out, const Transport& transport);

std::vector<Transport> through_both_apis(std::initializer_list<ibv_qp_type> types);
std::vector<Transport> through_post_send(std::initializer_list<ibv_qp_type> types);

class TransportTest : public testing::TestWithParam<Transport> {
 protected:
  static ibv_qp_type type() { return GetParam().type; }
  static bool is_reliable() { return type() != IBV_QPT_UC && type() != IBV_QPT_UD; }
  // The options, with this test's type and API.
  static Options with_transport(Options options = {});
  static Pair make_pair(const Options& options = {});
};

}  // namespace verbena::test

// Instantiates a suite derived from TransportTest, for the list that follows its name.
#define VERBENA_TEST_ON(suite, ...)                                 \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::ValuesIn(__VA_ARGS__), \
                           testing::PrintToStringParamName())
