// Which reasons are printed, and when. Each case has a fresh process, with no rate limit spent.

#include <algorithm>

#include "support/assertions.h"
#include "support/process.h"

namespace verbena::test {
namespace {

std::string output_of(Process::Body body, std::initializer_list<std::string> environment = {}) {
  Process process(body, environment);
  EXPECT_TRUE(process.exits_cleanly());
  return process.errors();
}

testing::AssertionResult is_one_line_with(const std::string& output,
                                          std::initializer_list<std::string_view> words) {
  if (!output.starts_with("verbena: ") || output.find('\n') != output.size() - 1) {
    return testing::AssertionFailure() << "not one line of ours: \"" << output << '"';
  }
  return mentions(output, words);
}

void post_in_reset(const Channel& /*test*/) {
  const Endpoint endpoint;
  EXPECT_EQ(endpoint.try_post({}), EINVAL);
  EXPECT_TRUE(reason_mentions({"RESET"}));
}

void fail_to_create_a_qp(const Device& device, ibv_cq* cq) {
  EXPECT_EQ(refusal(device.try_create_qp(cq, {1, 1, 1, 1, 4096})), EINVAL);
  EXPECT_TRUE(reason_mentions({"4096"}));
}

void never_create_a_qp(const Channel& test) {
  const Device device;
  fail_to_create_a_qp(device, device.create_cq(1).get());
  EXPECT_EQ(device.create_srq(1)->pd, device.pd())
      << "another kind of object, which changes nothing";
  test.meet();
}

TEST(Stderr, IsSilentForACorrectProgram) {
  EXPECT_EQ(output_of([](const Channel& /*test*/) {
              const auto [sender, receiver] = connected_pair({.with_channel = true});
              EXPECT_TRUE(delivers(sender, receiver));
            }),
            "");
}

TEST(Stderr, GetsOneLineForAFailedVerb) {
  EXPECT_TRUE(is_one_line_with(output_of(post_in_reset), {"ibv_post_send", "qp 0x", "RESET"}));
}

TEST(Stderr, GetsOneLineForAFailedRequestAndNoneForTheFlushes) {
  const std::string output = output_of([](const Channel& /*test*/) {
    const auto [sender, receiver] = connected_pair();
    sender.post_receive({});
    EXPECT_EQ(sender.execute({.local = {stale(sender.sge(8))}}), IBV_WC_LOC_PROT_ERR);
    EXPECT_EQ(sender.execute({}), IBV_WC_WR_FLUSH_ERR);
    EXPECT_TRUE(flushed(sender.next_receive()));
  });
  EXPECT_TRUE(is_one_line_with(output, {"lkey"}));
}

TEST(Stderr, LimitsRepeatsButStillPrintsAnotherFailure) {
  const std::string output = output_of([](const Channel& /*test*/) {
    const Endpoint endpoint;
    for (int i = 0; i < 10000; ++i) ASSERT_EQ(endpoint.try_post({}), EINVAL);
    EXPECT_EQ(ibv_dealloc_pd(endpoint.pd()), EBUSY);
  });
  EXPECT_LT(std::count(output.begin(), output.end(), '\n'), 100);
  EXPECT_TRUE(mentions(output, {"ibv_post_send", "ibv_dealloc_pd"}));
}

TEST(Stderr, IsSilentWhenQuietThoughReasonsAreKept) {
  EXPECT_EQ(output_of(post_in_reset, {"VERBENA_QUIET=1"}), "");
  Process refused(never_create_a_qp, {"VERBENA_QUIET=1"});
  refused.meet();
  EXPECT_TRUE(refused.exits_cleanly());
  EXPECT_EQ(refused.errors(), "");
}

TEST(Stderr, IsSilentForFeatureProbes) {
  EXPECT_EQ(output_of([](const Channel& /*test*/) {
              const Endpoint endpoint;
              ibv_ece options{};
              EXPECT_EQ(ibv_query_ece(endpoint.qp(), &options), EOPNOTSUPP);
              EXPECT_EQ(refusal(ibv_reg_dmabuf_mr(endpoint.pd(), 0, 8, 0, -1, 0)), EOPNOTSUPP);
            }),
            "");
}

TEST(Stderr, IsSilentForRefusedCreationsThatEndInSuccess) {
  EXPECT_EQ(output_of([](const Channel& /*test*/) {
              const Device device;
              const Owned<ibv_cq> cq = device.create_cq(1);
              for (int i = 0; i < 9; ++i) fail_to_create_a_qp(device, cq.get());
              EXPECT_EQ(refusal(device.try_create_qp(cq.get(), {1, 1, 1, 1, 512})), 0);
            }),
            "");
}

TEST(Stderr, GetsARefusedCreationAtExitIfThatKindWasNeverCreated) {
  Process process(never_create_a_qp);
  process.await();
  EXPECT_EQ(process.errors(), "");
  process.notify();
  EXPECT_TRUE(process.exits_cleanly());
  EXPECT_TRUE(
      is_one_line_with(process.errors(), {"ibv_create_qp", "max_inline_data", "4096", "512"}));
}

// Has a write refused by a target that makes no calls, and returns what the target printed.
std::string targets_complaint(Process::Body target, std::size_t length = 8) {
  Process peer(target);
  const Endpoint writer = connect_over(peer);
  EXPECT_EQ(writer.execute({IBV_WR_RDMA_WRITE, {writer.sge(length)}, peer.receive<Remote>()}),
            IBV_WC_REM_ACCESS_ERR);
  peer.notify();
  EXPECT_TRUE(peer.exits_cleanly());
  return peer.errors();
}

void offer(const Channel& test, Remote remote) {
  test.send(remote);
  test.await();
}

TEST(TargetsStderr, NamesAnUnknownKey) {
  const std::string output = targets_complaint([](const Channel& test) {
    const Endpoint target = connect_over(test);
    offer(test, {target.buffer().address(), 0xbadc0de});
  });
  EXPECT_TRUE(is_one_line_with(output, {"rkey", "badc0de"}));
}

TEST(TargetsStderr, NamesTheLengthsOfTheRequestAndOfTheRegion) {
  const std::string output = targets_complaint(
      [](const Channel& test) {
        const Endpoint target = connect_over(test, {.buffer_size = 1234});
        offer(test, target.buffer().remote());
      },
      5678);
  EXPECT_TRUE(is_one_line_with(output, {"1234", "5678"}));
}

TEST(TargetsStderr, NamesTheMissingRight) {
  const std::string output = targets_complaint([](const Channel& test) {
    const Endpoint target = connect_over(test, {.buffer_access = IBV_ACCESS_LOCAL_WRITE});
    offer(test, target.buffer().remote());
  });
  EXPECT_TRUE(is_one_line_with(output, {"IBV_ACCESS_REMOTE_WRITE"}));
}

TEST(TargetsStderr, BlamesTheProtectionDomain) {
  const std::string output = targets_complaint([](const Channel& test) {
    const Endpoint target = connect_over(test);
    const Owned<ibv_pd> other = target.device().create_pd();
    offer(test, Buffer(other.get(), 8).remote());
  });
  EXPECT_TRUE(is_one_line_with(output, {"protection domain"}));
}

}  // namespace
}  // namespace verbena::test
