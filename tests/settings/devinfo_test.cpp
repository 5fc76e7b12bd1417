#include "settings/devinfo.h"

#include <gtest/gtest.h>

#include "settings/builtin_profiles.h"
#include "settings/profile_loading.h"
#include "settings/saved_file.h"
#include "support/assertions.h"

namespace verbena::test {
namespace {

// All that a profile states, in words.
std::string spelt_out(const Result<Profile>& profile) {
  if (!profile) return profile.error().reason;
  std::string words;
  for (const FigureRule& rule : figure_rules()) {
    if (const auto value = (*profile)[rule.figure]) words += text("{}={} ", rule.name, *value);
  }
  if (profile->link_layer) words += profile->link_layer == LinkLayer::kEthernet ? "roce" : "ib";
  for (const GidSlot& slot : profile->gids) {
    words += text(" {}v{}", "-L46"[static_cast<int>(slot.address)], slot.roce_v1 ? 1 : 2);
  }
  return words + profile->caveat;
}

Result<Profile> pasted(std::string_view saved, std::string_view choice = "") {
  return profile_from_devinfo(saved, "FILE", choice);
}

constexpr std::string_view kCluster =
    "max_mr_size=1073741824 max_qp=2000 max_qp_wr=1000 max_sge=12 max_sge_rd=3 max_cq=3000 "
    "max_cqe=4000 max_mr=5000 max_pd=6000 max_qp_rd_atom=8 max_qp_init_rd_atom=6 max_mw=7000 "
    "max_mcast_grp=2 max_mcast_qp_attach=3 max_ah=2147483647 max_srq=800 max_srq_wr=900 "
    "max_srq_sge=5 max_dm_size=4096 num_comp_vectors=2 active_mtu=1024 max_msg_sz=8192 "
    "gid_tbl_len=32 atomics=1 xrc=1 flush=0 atomic_write=1 mw_type_2=0 srq_resize=0 odp=1 "
    "implicit_odp=0 timestamps=1 roce Lv1 Lv2 -v2 -v2 4v1 4v2";

TEST(SavedDevinfo, GivesEveryFigureThatItShows) {
  EXPECT_EQ(spelt_out(load_profile(SAMPLES "/cluster.txt")), kCluster);
}

TEST(SavedDevinfo, MeansTheSameHoweverItWasPasted) {
  const std::string clean = sample("cluster.txt");
  std::vector<std::string> forms = as_editors_save(clean);
  forms.insert(forms.end(),
               {"[root@node1 ~]# ibv_devinfo -v\n" + clean + "[root@node1 ~]# ",
                "\x1b[32mme@node1\x1b[0m:~$ ibv_devinfo -v\nlibibverbs: Warning: none\n" + clean,
                "Here is our max_qp: is it low?\n```console\n" + clean + "```\nThe port: 1 is up.",
                replaced(clean, "\t", "    "),
                replaced(clean, "\t", ""),
                replaced(clean, "\t", "\xc2\xa0 "),
                replaced(clean, "\n", "\n> > "),
                replaced(clean, "\n", "\nnode1: "),
                replaced(clean, "\n", "\n[1,0]<stdout>:"),
                replaced(clean, "\n", "\n2025-01-02T03:04:05.678Z "),
                replaced(clean, "_", "\\_"),
                replaced(clean, "\tmax_qp:", "\t\x1b[01;31m\x1b[Kmax_qp\x1b[m\x1b[K:"),
                replaced(clean, "192.0.2.7", "x.x.x.x"),
                replaced(clean, "maximum", "Maximum"),
                replaced(clean, " ", "\u00a0"),
                replaced(clean, " ", "\xa0"),
                replaced(clean, "\n", std::string_view("\0\n", 2)),
                clean.substr(clean.find("\tmax_mr_size")),
                "hca_id: nic0\n port: 1\n active_mtu: 1024 (3)\n" + clean,
                clean + replaced(replaced(clean, "nic0", "nic1"), "2.7", "2.8")});
  for (const std::string& form : forms) {
    const SavedFile file(form);
    EXPECT_EQ(spelt_out(load_profile(file.path())), kCluster) << form;
  }
}

TEST(SavedDevinfo, OfAnOldVersionHasItsGidTypesInferred) {
  const std::string old =
      replaced(replaced(replaced(sample("cluster.txt"), ", RoCE v1", ""), ", RoCE v2", ""),
               "::ffff:192.0.2.7", "0000:0000:0000:0000:0000:ffff:c000:0207");
  EXPECT_EQ(spelt_out(pasted(old)), kCluster);
}

TEST(SavedDevinfo, CutShortAnywhereNeverGivesAWrongFigure) {
  const std::string clean = sample("cluster.txt");
  const Profile whole = pasted(clean).value();
  const std::size_t first_limit_ends = clean.find("\tmax_qp:");
  for (std::size_t length = 0; length < clean.size(); ++length) {
    SCOPED_TRACE(length);
    const Result<Profile> part = pasted(clean.substr(0, length));
    ASSERT_EQ(part.has_value(), length >= first_limit_ends) << spelt_out(part);
    if (!part) continue;
    for (const FigureRule& rule : figure_rules()) {
      const auto figure = (*part)[rule.figure];
      ASSERT_TRUE(!figure || figure == whole[rule.figure]) << rule.name;
    }
    ASSERT_TRUE(std::equal(part->gids.begin(), part->gids.end(), whole.gids.begin()));
    ASSERT_TRUE(length >= clean.find("gid_tbl_len") - 3 || !part->caveat.empty());
  }
}

TEST(SavedDevinfo, WithPortsThatDifferNeedsAChoiceUnlessOnlyOneIsUp) {
  const std::string first = sample("cluster.txt");
  const std::string other = replaced(replaced(first, "nic0", "nic1"), "\t2000", "\t77");
  const std::string second_port = "port: 2\nstate: PORT_ACTIVE (4)\nlink_layer: InfiniBand\n";
  EXPECT_EQ(
      spelt_out(pasted(first + other)),
      R"("FILE" has ports that differ, "nic0:1" and "nic1:1"; choose one, as in "FILE:nic1:1")");
  EXPECT_EQ(spelt_out(pasted(replaced(other, "PORT_ACTIVE", "PORT_DOWN") + first)), kCluster);
  EXPECT_TRUE(mentions(spelt_out(pasted(first + other, "nix1")), {"the nearest is nic1"}));

  const SavedFile file(first + other + second_port);
  EXPECT_EQ(spelt_out(load_profile(file.path() + ":nic0")), kCluster);
  const Profile chosen = load_profile(file.path() + ":nic1:2").value();
  EXPECT_EQ(chosen[Figure::kMaxQp], 77U);
  EXPECT_EQ(chosen.link_layer, LinkLayer::kInfiniBand);
  EXPECT_TRUE(chosen.gids.empty());
}

TEST(SavedDevinfo, SetsTheLinkLayerUnlessAnOptionDoes) {
  const SavedFile file(replaced(sample("cluster.txt"), "Ethernet", "InfiniBand"));
  const std::string profile = "VERBENA_PROFILE=" + file.path();
  EXPECT_EQ(settings_from({profile}).value().link_layer, LinkLayer::kInfiniBand);
  EXPECT_EQ(settings_from({"VERBENA_LINK_LAYER=ethernet", profile}).value().link_layer,
            LinkLayer::kEthernet);
}

TEST(SavedDevinfo, OfAnIwarpAdapterHasOnlyReliableConnections) {
  const Profile profile = pasted(replaced(sample("cluster.txt"), "InfiniBand", "iWARP")).value();
  EXPECT_TRUE(profile.forbids(Figure::kUc) && profile.forbids(Figure::kUd) && profile.gids.empty());
}

TEST(SavedDevinfo, LeavesOutWhatADriverDidNotFillIn) {
  const Profile profile = pasted("max_qp: 5\nmax_sge_rd: 0\nmax_ah: -1\n").value();
  EXPECT_FALSE(profile[Figure::kMaxSgeRd] || profile[Figure::kMaxAh]);
}

TEST(SavedDevinfo, IsRefusedWhereItCannotBeUnderstood) {
  EXPECT_EQ(spelt_out(pasted("hca_id: a\nport: 1\nactive_mtu: 1024 (3)\n")),
            R"("FILE" has no limits such as max_qp; save the output of ibv_devinfo with -v)");
  EXPECT_EQ(spelt_out(pasted("\nmax_qp: 262,144\n")),
            R"("FILE", line 2: "max_qp": "262,144" is not a number as ibv_devinfo prints them)");
  EXPECT_TRUE(mentions(spelt_out(pasted("max_qp: 1\nmax_qp: 2\n")),
                       {"line 2: ", "is 2 here but was 1 above"}));
}

TEST(BuiltinProfile, MinimalIsWithinAllTheOthers) {
  const Profile minimal = builtin_profile("minimal").value();
  for (const char* name : {"connectx-5", "broadcom", "intel-e810", "chelsio", "rxe"}) {
    const Profile other = builtin_profile(name).value();
    for (const FigureRule& rule : figure_rules()) {
      if (!other[rule.figure] || rule.figure == Figure::kGidTblLen) continue;
      EXPECT_TRUE(minimal[rule.figure] && minimal[rule.figure] <= other[rule.figure])
          << name << ' ' << rule.name;
    }
  }
}

}  // namespace
}  // namespace verbena::test
