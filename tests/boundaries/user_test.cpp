// What another user of the machine can and cannot do to a fabric. docs/security.md states these.
#include <sched.h>
#include <sys/prctl.h>

#include <array>
#include <bit>
#include <csignal>
#include <limits>

#include "boundaries/mock_peer.h"
#include "cm/ids.h"
#include "core/text.h"
#include "fault/control.h"
#include "link/shared_layout.h"
#include "support/build_kind.h"
#include "support/group.h"

namespace verbena::test {
namespace {

constexpr uid_t kStranger = 65533;
constexpr std::uint16_t kContestedPort = 0x1234;
constexpr std::string_view kStrangerRefused = "belongs to user 65533, and a fabric is for one user";

// A change of user clears both of these.
bool become_stranger() {
  return setresuid(kStranger, kStranger, kStranger) == 0 && prctl(PR_SET_DUMPABLE, 1) == 0 &&
         prctl(PR_SET_PDEATHSIG, SIGKILL) == 0;
}

// Returns the names of the user that the process was.
FabricNames turn_stranger() {
  FabricNames names;
  if (!become_stranger()) abandon_for_errno("setresuid");
  return names;
}

bool says_yes(Process::Body body) {
  Process process(body);
  const bool answer = process.receive<bool>();
  EXPECT_TRUE(process.exits_cleanly());
  return answer;
}

class AnotherUser : public testing::Test {
 protected:
  void SetUp() override {
    static const bool is_possible =
        geteuid() == 0 && says_yes([](const Channel& test) { test.send(become_stranger()); });
    if (!is_possible) GTEST_SKIP() << "only root can start a process of a second user";
  }
};

// It is told whose process to visit, and the number of a QP there.
void visit_as_stranger(const Channel& test) {
  const FabricNames names(test.receive<uid_t>());
  turn_stranger();
  const Descriptor link = names.connect_to_slot(link::slot_of(test.receive<std::uint32_t>()));
  greet(link, link::kProtocolVersion);
  EXPECT_FALSE(await_greeting(link));
}

TEST_F(AnotherUser, GetsNoLinkFromASlot) {
  Process owner(serve_after_visitors);
  Process stranger(visit_as_stranger);
  stranger.send(geteuid());
  stranger.send(owner.receive<std::uint32_t>());
  EXPECT_TRUE(stranger.exits_cleanly());
  EXPECT_TRUE(still_serves(owner));
  EXPECT_TRUE(mentions(owner.errors(), {kStrangerRefused}));
}

std::string group_name(const ibv_gid& gid) {
  const auto halves = std::bit_cast<std::array<std::uint64_t, 2>>(gid);
  return text("g{:016x}{:016x}/{}", halves[0], halves[1], kMockSlot);
}

// Poses as a process of the fabric that listens on a port and is in a group.
void squat(const Channel& test) {
  const std::string group = group_name(multicast_group(Device()).gid);
  const FabricNames names = turn_stranger();
  const Descriptor slot = names.hold_slot(kMockSlot);
  const std::string port = text("c6.{:x}/any4/", kContestedPort);
  const std::array held{names.hold(port + '0'), names.hold(port + std::to_string(kMockSlot)),
                        names.hold(group)};
  test.meet();
  test.await();
  do {
    EXPECT_FALSE(await_greeting(accept_link(slot)));
  } while (is_readable(slot.get()));
  for (const Descriptor& name : held) EXPECT_FALSE(is_readable(name.get()));
}

// The squatter must be called on, and told nothing. Returns what the owner printed.
std::string errors_beside_squatter(Process::Body body) {
  Process stranger(squat);
  stranger.meet();
  Process owner(body);
  EXPECT_TRUE(owner.exits_cleanly());
  stranger.notify();
  EXPECT_TRUE(stranger.exits_cleanly());
  return owner.errors();
}

TEST_F(AnotherUser, WhoHoldsASlotIsNoPeerForAQp) {
  const std::string errors = errors_beside_squatter([](const Channel&) {
    const Endpoint own;
    const Address peer = mock_address(own.device());
    bring_up(own.qp(), peer, {}, IBV_QPS_INIT);
    EXPECT_EQ(try_modify(own.qp(), transition_to(IBV_QPS_RTR, IBV_QPT_RC, peer)), EPERM);
  });
  EXPECT_TRUE(mentions(errors, {kStrangerRefused}));
}

TEST_F(AnotherUser, WhoHoldsASlotGetsNoDatagram) {
  const std::string errors = errors_beside_squatter([](const Channel&) {
    Endpoint own({.type = IBV_QPT_UD});
    own.connect(mock_address(own.device()));
    EXPECT_EQ(own.execute({.local = {own.sge(8)}}), IBV_WC_SUCCESS);
  });
  EXPECT_TRUE(mentions(errors, {kStrangerRefused}));
}

TEST_F(AnotherUser, WhoPosesAsAMemberGetsNoneOfAGroupsTraffic) {
  const std::string errors = errors_beside_squatter([](const Channel&) {
    const Endpoint own = group_sender();
    const Membership membership(own);
    own.post_receive({own.sge(100)});
    EXPECT_EQ(own.execute({.local = {own.sge(8, 100)}}), IBV_WC_SUCCESS);
    EXPECT_TRUE(received(own.next_receive(), kGrhSize + 8));
  });
  EXPECT_TRUE(mentions(errors, {kStrangerRefused}));
}

TEST_F(AnotherUser, WhoHoldsAPortDeniesItButGetsNoRequest) {
  const std::string errors = errors_beside_squatter([](const Channel&) {
    const CmChannel channel;
    IpAddress address(own_host(), kContestedPort);
    EXPECT_EQ(code_of(rdma_bind_addr(new_id(channel).get(), address.get())), EADDRINUSE);
    rdma_conn_param request = parameters("private");
    EXPECT_EQ(code_of(rdma_connect(new_routed(channel, address).get(), &request)), EPERM);
  });
  EXPECT_TRUE(mentions(errors, {"is in use by another process", kStrangerRefused}));
}

// Returns the file that says so.
Descriptor allow_one_cq() {
  Descriptor file = anonymous_file();
  const std::string_view profile = "profile.max_cq = 1";
  require_system(write(file.get(), profile.data(), profile.size()), "write");
  // NOLINTNEXTLINE(concurrency-mt-unsafe): there is one thread so far.
  setenv("VERBENA_CONFIG", text("/proc/self/fd/{}", file.get()).c_str(), 1);
  return file;
}

// Takes the one CQ that its profile allows, and a port.
void take_all(const Channel& test) {
  const Descriptor profile = allow_one_cq();
  const Device device;
  const Owned<ibv_cq> cq = device.create_cq(1);
  EXPECT_EQ(refusal(ibv_create_cq(open_device().get(), 1, nullptr, nullptr, 0)), ENOMEM);
  const CmChannel channel;
  const CmId id = new_id(channel);
  EXPECT_EQ(code_of(rdma_bind_addr(id.get(), IpAddress(own_host(), kContestedPort).get())), 0);
  test.notify();
  test.await();
}

TEST_F(AnotherUser, HasPortsAndABudgetOfTheirOwnUnderTheSameFabricName) {
  Process owner(take_all);
  owner.await();
  Process stranger([](const Channel& test) {
    turn_stranger();
    take_all(test);
  });
  stranger.await();
  for (Process* process : {&owner, &stranger}) {
    process->notify();
    EXPECT_TRUE(process->exits_cleanly());
  }
}

TEST_F(AnotherUser, WhoLocksEverythingOnlyUsesUpABudget) {
  Process owner([](const Channel& test) {
    const bool is_apart = unshare(CLONE_NEWNET) == 0;  // The lock would reach other tests.
    test.send(is_apart);
    if (!is_apart) return;
    const Descriptor profile = allow_one_cq();
    const Device device;
    turn_stranger();
    const Descriptor network(open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC));
    struct flock all = {.l_type = F_RDLCK, .l_len = std::numeric_limits<off_t>::max()};
    require_system(fcntl(network.get(), F_OFD_SETLK, &all), "fcntl");
    EXPECT_EQ(refusal(ibv_create_cq(device.context(), 1, nullptr, nullptr, 0)), ENOMEM);
    EXPECT_TRUE(reason_mentions({"all 1 that max_cq allows", "other contexts and processes"}));
  });
  const bool is_apart = owner.receive<bool>();
  EXPECT_TRUE(owner.exits_cleanly());
  if (!is_apart) GTEST_SKIP() << "this machine has no network namespaces";
}

TEST_F(AnotherUser, CannotGiveOptionsToASetuidProgram) {
  if (kUnderSanitizer) GTEST_SKIP() << "a sanitizer cannot inspect such a program";
  Process caller([](const Channel&) {
    require_system(setresuid(kStranger, 0, 0), "setresuid");
    Process program([](const Channel&) {
      EXPECT_EQ(ibv_get_device_list(nullptr), nullptr);
      EXPECT_TRUE(reason_mentions({"setuid", "VERBENA_"}));
      clearenv();  // NOLINT(concurrency-mt-unsafe): there is one thread.
      EXPECT_EQ(device_names().size(), 1U);
    });
    EXPECT_TRUE(program.exits_cleanly());
  });
  EXPECT_TRUE(caller.exits_cleanly());
}

TEST_F(AnotherUser, AsTheEffectiveUserIsWhoAFaultMessageIsFrom) {
  Process process([](const Channel&) {
    require_system(seteuid(kStranger), "seteuid");
    const Descriptor own(require_system(socket(AF_UNIX, SOCK_DGRAM, 0), "socket"));
    const auto name = fault::SocketName::of("effective-user", getpid());
    ASSERT_TRUE(fault::bind_control(own.get(), name));
    ASSERT_TRUE(fault::send_control(own.get(), name, "list"));
    EXPECT_EQ(fault::receive_control(own.get(), 8).value().credentials.uid, kStranger);
    require_system(seteuid(0), "seteuid");
  });
  EXPECT_TRUE(process.exits_cleanly());
}

// With no user mapped, a process and all others appear to have the same id.
class UserNamespace : public AnotherUser {
 protected:
  void SetUp() override {
    if (kUnderSanitizer) GTEST_SKIP() << "a sanitizer's own threads cannot enter one";
    if (!says_yes(
            [](const Channel& test) { test.send(unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0); })) {
      GTEST_SKIP() << "this machine has no user namespaces";
    }
    AnotherUser::SetUp();
  }
};

TEST_F(UserNamespace, ThatCannotTellUsersApartTakesNoLinkAndNoFault) {
  Process owner([](const Channel& test) {
    require_system(unshare(CLONE_NEWUSER), "unshare");
    const auto [sender, receiver] = connected_pair();
    test.send(geteuid());
    test.send(sender.qp()->qp_num);
    test.await();
    EXPECT_TRUE(delivers(sender, receiver));
  });
  const auto user = owner.receive<uid_t>();
  Process visitor(visit_as_stranger);
  visitor.send(user);
  visitor.send(owner.receive<std::uint32_t>());
  EXPECT_TRUE(visitor.exits_cleanly());

  Process asker([](const Channel& test) {
    const FabricNames names(test.receive<uid_t>());
    turn_stranger();
    const Descriptor unanswered = names.ask_about_faults(test.receive<pid_t>(), "add fatal");
  });
  asker.send(user);
  asker.send(owner.pid());
  EXPECT_TRUE(asker.exits_cleanly());
  EXPECT_TRUE(eventually([&] { return owner.errors().find("fault") != std::string::npos; }));
  owner.notify();
  EXPECT_TRUE(owner.exits_cleanly());
  EXPECT_TRUE(mentions(owner.errors(), {"may be anyone's", "ignored a fault request"}));
}

TEST_F(UserNamespace, WithItsOwnNetworkHasNoStrangersToRefuse) {
  Process confined([](const Channel&) {
    require_system(unshare(CLONE_NEWUSER | CLONE_NEWNET), "unshare");
    const FabricNames names;
    const Descriptor kept_for_the_mock = names.hold_slot(kMockSlot);
    const Endpoint own;
    const Descriptor link = names.connect_to_slot(link::slot_of(own.qp()->qp_num));
    greet(link, link::kProtocolVersion);
    EXPECT_TRUE(await_greeting(link));
  });
  EXPECT_TRUE(confined.exits_cleanly());
}

}  // namespace
}  // namespace verbena::test
