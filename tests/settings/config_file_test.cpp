#include <gtest/gtest.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/profile.h"
#include "settings/options.h"
#include "settings/saved_file.h"
#include "settings/text_file.h"
#include "support/assertions.h"

namespace verbena::test {
namespace {

Result<Config> config_in(std::string_view contents, std::vector<std::string> variables = {}) {
  const SavedFile file(contents);
  variables.push_back("VERBENA_CONFIG=" + file.path());
  Result<Config> config = settings_from(variables);
  if (!config) config.error().reason = replaced(config.error().reason, file.path(), "FILE");
  return config;
}

std::string mistake_in(std::string_view contents, std::vector<std::string> variables = {}) {
  const Result<Config> config = config_in(contents, std::move(variables));
  return config ? "accepted" : config.error().reason;
}

void expect_first_release_sample(const Result<Config>& config) {
  using enum GidSlot::Address;
  ASSERT_TRUE(config) << config.error().reason;
  EXPECT_EQ(config->fabric, "nightly");
  EXPECT_EQ(config->count, 2U);
  EXPECT_TRUE(config->soft_devices && config->kernel_devices && config->quiet);
  const Profile& profile = *config->profile;
  EXPECT_EQ(profile[Figure::kMaxQp], 1000U);
  EXPECT_EQ(profile[Figure::kMaxCqe], 4000U);  // From its base.
  EXPECT_EQ(profile[Figure::kMaxInlineData], 64U);
  EXPECT_EQ(profile[Figure::kActiveMtu], 2048U);
  EXPECT_TRUE(profile.forbids(Figure::kUc));
  EXPECT_EQ(profile.gids, (std::vector<GidSlot>{{kLinkLocal}, {}, {kIpv4, true}, {kIpv4}}));
}

TEST(ConfigFile, OfTheFirstReleaseStillOpens) {
  expect_first_release_sample(settings_from({"VERBENA_CONFIG=" SAMPLES "/release-0.1.toml"}));
}

TEST(ConfigFile, MeansTheSameHoweverItWasSaved) {
  const std::string clean =
      replaced(sample("release-0.1.toml"), "cluster.txt", SAMPLES "/cluster.txt");
  std::vector<std::string> forms = as_editors_save(clean);
  forms.push_back(replaced(clean, "\"", "'"));
  forms.push_back(replaced(replaced(clean, "link-layer", "link_layer"), "max_qp", "max-qp"));
  forms.push_back(replaced(replaced(clean, "= 2\n", "= \"2\"\n"), "true", "1"));
  forms.push_back("```toml\n" + clean + "```\n");
  forms.push_back(replaced(clean, " = ", "\u00a0=\u00a0"));
  forms.push_back(replaced(clean, "\"nightly\"", "\u201cnightly\u201d"));
  for (const std::string& form : forms) {
    SCOPED_TRACE(quote(form));
    expect_first_release_sample(config_in(form));
  }
}

TEST(ConfigFile, MaySetNothingButMustNotBeEmpty) {
  EXPECT_EQ(config_in("#").value().fabric, "default");
  EXPECT_EQ(config_in("fabric = ''").value().fabric, "default");
  EXPECT_EQ(mistake_in("\n"), R"("FILE" is empty; if that is meant, put a # in it)");
}

TEST(ConfigFile, KeepsEveryCharacterOfAValidString) {
  EXPECT_TRUE(mentions(mistake_in("fabric = '```\u00a0'"), {"\"```\u00a0\" is not"}));
}

TEST(ConfigFile, HasAKeyForEveryOption) {
  for (const Option& option : options()) {
    if (option.name == "config") continue;
    EXPECT_EQ(
        mistake_in(text("{} = 1.5", option.name)),
        text("\"FILE\", line 1: {} takes one string, whole number, true or false", option.name));
  }
}

TEST(ConfigFile, YieldsToAVariableButIsStillChecked) {
  const Config config =
      config_in("count = 2\nfabric = 'a'\nprofile.max_qp = 5",
                {"VERBENA_COUNT=3", "VERBENA_FABRIC=", "VERBENA_PROFILE=intel-e810"})
          .value();
  EXPECT_EQ(config.count, 3U);
  EXPECT_EQ(config.fabric, "a");
  EXPECT_EQ((*config.profile)[Figure::kMaxQp], 4092U);
  EXPECT_TRUE(mentions(mistake_in("count = 0", {"VERBENA_COUNT=3"}), {"line 1: count: 0 is"}));
}

TEST(ConfigFile, ListsFaultRulesAndChecksEach) {
  using Rules = std::vector<std::string>;
  const Config config =
      settings_from({"VERBENA_CONFIG=" SAMPLES "/release-0.1-faults.toml"}).value();
  EXPECT_EQ(config.faults, (Rules{"drop,chance=5%", "drop,device=verbena1"}));
  EXPECT_EQ(config.seed, UINT64_MAX);
  EXPECT_EQ(config_in("fault = 'drop'").value().faults, Rules{"drop"});
  EXPECT_EQ(config_in("fault = ['drop']", {"VERBENA_FAULT=drop,chance=1%"}).value().faults,
            Rules{"drop,chance=1%"});
  EXPECT_TRUE(mentions(mistake_in("fault = [\n'drop',\n'dorp']"),
                       {"line 3: fault: ", "the nearest is drop"}));
}

TEST(ConfigFile, NamesTheLineOfAMistakeAndTheNearestWord) {
  const std::vector<std::pair<std::string, std::string>> mistakes = {
      {"\n\ncuont = 2", R"(3: unknown key "cuont"; the nearest is count)"},
      {"zabric = 1\naount = 2", R"(1: unknown key "zabric"; the nearest is fabric)"},
      {"\r\n[profil]\r\n", R"(2: unknown key "profil"; the nearest is profile)"},
      {"count = 17", "1: count: 17 is outside 1 to 16; the nearest is 16"},
      {"link-layer = 'ib'",
       R"(1: link-layer: "ib" is not one of ethernet, infiniband; the nearest is infiniband)"},
      {"count = [1, 2]", "1: count takes one string, whole number, true or false"},
      {R"(fabric = "a\u0000")", "1: fabric cannot hold a null character"},
      {"link-layer = 'ethernet'\nlink_layer = 'infiniband'",
       R"(2: "link_layer" was set on line 1)"},
      {"config = 'other.toml'", "1: one configuration file cannot name another"},
      {"max_qp = 5", "1: max_qp belongs below a line that says [profile]"},
      {"[profile]\nquiet = true", "2: quiet is an option; move it above [profile]"},
      {"[profile]\nmax_seg = 5",
       R"(2: unknown key "max_seg" in [profile]; the nearest is max_sge)"},
      {"[profile]\nactive_mtu = 1500",
       "2: active_mtu: 1500 is not an RDMA MTU; the largest within it is 1024"},
      {"[profile]\ngids = []",
       R"(2: gids takes a list of 1 to 256, as in ["link-local v2", "ipv4 v2"])"},
  };
  for (const auto& [contents, reason] : mistakes) {
    EXPECT_EQ(mistake_in(contents), "\"FILE\", line " + reason);
  }
  EXPECT_TRUE(mentions(mistake_in("[profile]\ngids = [\n'empty',\n'ip4 v2']"),
                       {"line 4: gids: ", "the nearest is ipv4 v2"}));
  EXPECT_TRUE(mentions(mistake_in("profile = 'cx5'"), {"line 1: ", "the nearest is connectx-5"}));
}

TEST(ConfigFile, ShowsALineThatIsNotToml) {
  EXPECT_TRUE(mistake_in("count = 2\nfabric = \x1b[1mx\n")
                  .starts_with(R"("FILE", line 2: "fabric = \x1b[1mx" is not TOML. )"));
  EXPECT_TRUE(mentions(mistake_in("# \u00e9\ncount \u00e9"), {"line 2: ", "is not TOML"}));
  EXPECT_TRUE(mentions(mistake_in("[\n"), {"line 1: ", "is not TOML"}));
  EXPECT_TRUE(mentions(mistake_in("count = 2\ncount = 3"), {"line 2: ", "redefine"}));
}

TEST(ConfigFile, IsRefusedIfNestedDeepEnoughToExhaustAStack) {
  std::string dotted;
  for (int i = 0; i < 200'000; ++i) dotted += "a.";
  EXPECT_TRUE(mentions(mistake_in(dotted + "a = 1"), {"line 1: ", "more than 200 dots"}));
  EXPECT_TRUE(mentions(mistake_in("a = " + std::string(200'000, '[')), {"line 1: ", "nested"}));
}

TEST(ConfigFile, IsReadUpToItsSizeLimitAndNoFurther) {
  const std::string last = "\ncount = 12";
  const std::string largest = std::string(kMaxTextFileSize - last.size(), '#') + last;
  EXPECT_EQ(config_in(largest).value().count, 12U);
  EXPECT_EQ(mistake_in('#' + largest), "\"FILE\" is larger than the limit of 1048576 bytes");
}

TEST(ConfigFile, MustBeAFileThatEveryProcessCanRead) {
  const auto reason_for = [](const std::string& path) {
    return settings_from({"VERBENA_CONFIG=" + path}).error().reason;
  };
  EXPECT_EQ(reason_for("/no/such"), R"(cannot read "/no/such": No such file or directory)");
  EXPECT_EQ(reason_for("/"), R"(cannot read "/": Is a directory)");
  const SavedFile fifo("");
  unlink(fifo.path().c_str());
  ASSERT_EQ(mkfifo(fifo.path().c_str(), 0600), 0);
  EXPECT_TRUE(mentions(reason_for(fifo.path()), {"is a pipe", "save it to a file"}));
  EXPECT_EQ(mistake_in("\xff\xfe#"), R"(cannot read "FILE" as UTF-16; save it as UTF-8)");
}

}  // namespace
}  // namespace verbena::test
