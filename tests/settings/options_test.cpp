#include "settings/options.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <string>
#include <utility>
#include <vector>

#include "settings/environment.h"
#include "settings/saved_file.h"

namespace verbena::test {
namespace {

std::string variable_refusal(const std::string& assignment) {
  const Result<Config> config = settings_from({assignment});
  if (config) return "accepted";
  EXPECT_EQ(config.error().code, EINVAL);
  return config.error().reason;
}

TEST(Options, DefaultToOneRoceDeviceThatExplainsFailures) {
  const Config config = settings_from({"HOME=/", "VERBENAX=1"}).value();
  EXPECT_EQ(config.fabric, "default");
  EXPECT_EQ(config.count, 1U);
  EXPECT_EQ(config.link_layer, LinkLayer::kEthernet);
  EXPECT_FALSE(config.quiet);
}

TEST(Options, AreEachReadFromTheirVariable) {
  const Config config = settings_from({"VERBENA_FABRIC=Job_7.a-b", "VERBENA_COUNT=16",
                                       "VERBENA_LINK_LAYER=infiniband", "VERBENA_QUIET=1"})
                            .value();
  EXPECT_EQ(config.fabric, "Job_7.a-b");
  EXPECT_EQ(config.count, 16U);
  EXPECT_EQ(config.link_layer, LinkLayer::kInfiniBand);
  EXPECT_TRUE(config.quiet);
}

TEST(Options, TreatAnEmptyVariableAsUnset) {
  EXPECT_EQ(settings_from({"VERBENA_FABRIC=", "VERBENA_COUNT"}).value().fabric, "default");
}

TEST(Options, SurviveAClearedEnvironment) {
  char** const real = std::exchange(environ, nullptr);
  const Result<Config> config = config_from_environment();
  environ = real;
  EXPECT_EQ(config.value().count, 1U);
}

TEST(Options, NameTheNearestVariableToAnUnknownOne) {
  EXPECT_EQ(variable_refusal("VERBENA_LINKLAYER=ethernet"),
            R"(unknown variable "VERBENA_LINKLAYER"; the nearest is VERBENA_LINK_LAYER)");
  EXPECT_EQ(variable_refusal("VERBENA_queit=1"),
            R"(unknown variable "VERBENA_queit"; the nearest is VERBENA_QUIET)");
}

TEST(Options, NameTheNearestWordToAMisspeltOrShortenedOne) {
  for (const std::string typed : {"ib", "IB", "InfiniBand", "infinband"}) {
    EXPECT_EQ(variable_refusal("VERBENA_LINK_LAYER=" + typed),
              "VERBENA_LINK_LAYER: \"" + typed +
                  "\" is not one of ethernet, infiniband; the nearest is infiniband");
  }
  EXPECT_TRUE(variable_refusal("VERBENA_LINK_LAYER=eth").ends_with("the nearest is ethernet"));
}

TEST(Options, NameTheNearestBoundToANumberOutOfRange) {
  for (const std::string low : {"0", "-1", "-99999999999999999999"}) {
    EXPECT_EQ(variable_refusal("VERBENA_COUNT=" + low),
              "VERBENA_COUNT: " + low + " is outside 1 to 16; the nearest is 1");
  }
  for (const std::string high : {"17", "4294967297", "99999999999999999999"}) {
    EXPECT_EQ(variable_refusal("VERBENA_COUNT=" + high),
              "VERBENA_COUNT: " + high + " is outside 1 to 16; the nearest is 16");
  }
}

TEST(Options, RefuseWhatIsNotAWholeNumber) {
  for (const std::string typed : {"two", "2x", " 2", "2.0", "0x2"}) {
    EXPECT_EQ(variable_refusal("VERBENA_COUNT=" + typed),
              "VERBENA_COUNT: \"" + typed + "\" is not a whole number from 1 to 16");
  }
}

TEST(Options, OfferAValidFabricNameForAnInvalidOne) {
  const std::string longest(kMaxFabricNameLength, 'f');
  EXPECT_EQ(variable_refusal("VERBENA_FABRIC=" + longest), "accepted");
  EXPECT_TRUE(
      variable_refusal("VERBENA_FABRIC=" + longest + "f").ends_with("is \"" + longest + '"'));
  EXPECT_TRUE(
      variable_refusal("VERBENA_FABRIC=my job/1").ends_with(R"(the nearest is "my-job-1")"));
}

TEST(Options, KeepARefusedValueOnOneLine) {
  EXPECT_EQ(variable_refusal("VERBENA_COUNT=1\n{}%s"),
            R"(VERBENA_COUNT: "1\x0a{}%s" is not a whole number from 1 to 16)");
}

Result<void> append_value(std::string_view value, Config& config) {
  if (value == "bad") return fail(EINVAL, "it is bad");
  config.faults.emplace_back(value);
  return {};
}

TEST(Options, CarryRepeatedFlagsInOneVariable) {
  const Option option{"item", "ITEM", "", append_value, true};
  const std::string joined = option.value_to_export({{"a b", "c,d=1"}}).value();
  EXPECT_EQ(joined, "a b;c,d=1");
  Config config;
  ASSERT_TRUE(option.set("VERBENA_ITEM", joined + "; e\nf;", config));
  EXPECT_EQ(config.faults, (std::vector<std::string>{"a b", "c,d=1", "e", "f"}));
  EXPECT_EQ(option.value_to_export({{"a", "bad"}}).error().reason, "--item: it is bad");
}

TEST(Options, ExportTheLastPathAsAnAbsoluteOne) {
  const Option option{"item", "FILE", "", append_value, false, any_value};
  const std::string exported = option.value_to_export({{"first", "a;b"}}).value();
  EXPECT_TRUE(exported.starts_with('/') && exported.ends_with("/a;b")) << exported;
  EXPECT_EQ(option.value_to_export({{"/tmp/x"}}).value(), "/tmp/x");
  EXPECT_EQ(option.value_to_export({}).value(), "");
}

}  // namespace
}  // namespace verbena::test
