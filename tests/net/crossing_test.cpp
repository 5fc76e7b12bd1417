// Each service, and each way to fail, between two hosts.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <netinet/udp.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <array>

#include "hosts.h"
#include "support/assertions.h"
#include "support/exchanges.h"

namespace verbena::test {
namespace {

constexpr std::array<std::uint32_t, 7> kSizes = {0, 1, 1023, 1024, 1025, 65537, 200'000};

Options large(ibv_qp_type type = IBV_QPT_RC) { return {.type = type, .buffer_size = 4 << 20}; }

// A datagram must fit the MTU.
std::span<const std::uint32_t> sizes_for(const Endpoint& endpoint) {
  return std::span(kSizes).first(endpoint.qp()->qp_type == IBV_QPT_UD ? 4 : kSizes.size());
}

void receive_every_size(const Channel& test) {
  const Endpoint receiver = connect_from_afar(test, large(test.receive<ibv_qp_type>()));
  receive_each_size(receiver, sizes_for(receiver), test);
}

void send_every_size(
    ibv_qp_type type, void (*prepare)() = [] {}) {
  Process peer(receive_every_size);
  peer.send(type);
  const Endpoint sender = connect_over(peer, large(type));
  prepare();
  send_each_size(sender, sizes_for(sender), peer);
  EXPECT_TRUE(peer.exits_cleanly());
  EXPECT_EQ(peer.errors(), "");
}

TEST(Crossing, RcDeliversEverySize) { send_every_size(IBV_QPT_RC); }
TEST(Crossing, UcDeliversEverySize) { send_every_size(IBV_QPT_UC); }
TEST(Crossing, UdDeliversEverySize) { send_every_size(IBV_QPT_UD); }

// UC has no second try, so every byte shows that the refused batch went again in single packets.
TEST(Crossing, SendsSinglyWhenTheKernelRefusesABatch) {
  send_every_size(IBV_QPT_UC, [] {
    // Linux segments only what it may checksum.
    const int on = 1;
    for (int descriptor = 3; descriptor < 64; ++descriptor) {
      setsockopt(descriptor, SOL_SOCKET, SO_NO_CHECK, &on, sizeof on);
      setsockopt(descriptor, SOL_UDP, UDP_NO_CHECK6_TX, &on, sizeof on);
    }
  });
}

void forget_udp_options() {
  std::array<sock_filter, 6> filter = {{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_setsockopt, 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[1])),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SOL_UDP, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOPROTOOPT),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  }};
  const sock_fprog program{filter.size(), filter.data()};
  require_system(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "prctl");
  require_system(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), "prctl");
}

void write_and_read_back(const Endpoint& requester) {
  constexpr std::size_t kSize = (1 << 20) + 3;
  EXPECT_EQ(requester.execute(
                {IBV_WR_RDMA_WRITE, {requester.stage(pattern(kSize))}, requester.peer_memory(5)}),
            IBV_WC_SUCCESS);
  EXPECT_EQ(requester.execute(
                {IBV_WR_RDMA_READ, {requester.sge(kSize + 2, 2 << 20)}, requester.peer_memory(4)}),
            IBV_WC_SUCCESS);
  EXPECT_EQ(requester.read(kSize + 2, 2 << 20), zeros(1) + pattern(kSize) + zeros(1));
}

void large_target(const Channel& test) {
  const Endpoint target = connect_from_afar(test, large());
  test.await();
}

TEST(Crossing, WorksOnAKernelWithNeitherGsoNorGro) {
  Process peer([](const Channel& test) {
    forget_udp_options();
    large_target(test);
  });
  write_and_read_back(connect_over(peer, large()));
  peer.notify();
  EXPECT_TRUE(peer.exits_cleanly());
}

TEST(Crossing, ServesOneSidedRequestsWhileTheTargetMakesNoCalls) {
  Process peer(large_target);
  const Endpoint requester = connect_over(peer, large());
  write_and_read_back(requester);

  const Remote counter = requester.peer_memory(3 << 20);
  constexpr std::uint64_t kFirst = 0x0102'0304'0506'0708;
  EXPECT_EQ(requester.execute(fetch_add(requester, counter, kFirst)), IBV_WC_SUCCESS);
  EXPECT_EQ(requester.execute({.opcode = IBV_WR_ATOMIC_CMP_AND_SWP,
                               .local = {requester.sge(8)},
                               .remote = counter,
                               .compare_or_add = kFirst,
                               .swap = 9}),
            IBV_WC_SUCCESS);
  EXPECT_EQ(requester.read(8), word(kFirst));
  EXPECT_EQ(requester.execute({IBV_WR_RDMA_READ, {requester.sge(8)}, counter}), IBV_WC_SUCCESS);
  EXPECT_EQ(requester.read(8), word(9));
  peer.notify();
  EXPECT_TRUE(peer.exits_cleanly());
}

TEST(Crossing, ADatagramCanBeAnsweredFromItsCompletion) {
  Process peer([](const Channel& test) {
    Endpoint server = connect_from_afar(test, {.type = IBV_QPT_UD, .with_channel = true});
    server.post_receive({server.sge(kGrhSize + 8)});
    test.notify();
    ibv_wc arrived = sleep_for_completion(server.receive_cq());
    auto* grh = reinterpret_cast<ibv_grh*>(server.buffer().data());
    const Owned<ibv_ah> back = own(ibv_create_ah_from_wc(server.pd(), &arrived, grh, kPort));
    server.destination() = {back.get(), arrived.src_qp};
    EXPECT_EQ(server.execute({.local = {server.sge(8, kGrhSize)}}), IBV_WC_SUCCESS);
  });
  const Endpoint client = connect_over(peer, {.type = IBV_QPT_UD});
  client.post_receive({client.sge(kGrhSize + 8, 100)});
  peer.await();
  EXPECT_EQ(client.execute({.local = {client.stage(pattern(8))}}), IBV_WC_SUCCESS);
  EXPECT_TRUE(received(client.next_receive(), kGrhSize + 8));
  EXPECT_EQ(client.read(8, 100 + kGrhSize), pattern(8));
  EXPECT_TRUE(peer.exits_cleanly());
}

TEST(Crossing, ASendWaitsForAReceiveThatComesLate) {
  Process peer([](const Channel& test) {
    const Endpoint receiver = connect_from_afar(test);
    test.await();
    receiver.post_receive({receiver.sge(5000)});
    EXPECT_TRUE(received(receiver.next_receive(), 5000));
  });
  const Endpoint sender = connect_over(peer);
  sender.post({.local = {sender.sge(5000)}});
  peer.notify();
  EXPECT_TRUE(succeeded(sender.next_send(), IBV_WC_SEND));
  EXPECT_TRUE(peer.exits_cleanly());
}

// In a conversation an ACK waits for the reply, and here none comes.
TEST(Crossing, AReceiverThatEndsWithItsQpAliveStillAcknowledges) {
  constexpr int kRounds = 200;
  Process peer([](const Channel& test) {
    const Endpoint echo = connect_from_afar(test);
    for (int round = 0;; ++round) {
      echo.post_receive({echo.sge(8)});
      if (round == 0) test.notify();
      if (round != 0) echo.post({.local = {echo.sge(8)}});
      if (round != 0) {
        EXPECT_TRUE(succeeded(echo.next_send(), IBV_WC_SEND));
      }
      EXPECT_TRUE(received(echo.next_receive(), 8));
      if (round == kRounds) std::exit(0);  // NOLINT(concurrency-mt-unsafe): that is the test.
    }
  });
  const Endpoint talker = connect_over(peer);
  peer.await();
  for (int round = 0; round <= kRounds; ++round) {
    talker.post_receive({talker.sge(8)});
    ASSERT_EQ(talker.execute({.local = {talker.sge(8)}}), IBV_WC_SUCCESS);
    if (round != kRounds) {
      ASSERT_TRUE(received(talker.next_receive(), 8));
    }
  }
  EXPECT_TRUE(peer.exits_cleanly());
}

TEST(Crossing, TakesTheReadDepthOfADeeperPeerAsItsOwnLimit) {
  Process peer(large_target);
  const Endpoint requester = connect_over(peer, {.connection = {.max_rd_atomic = 128}});
  EXPECT_EQ(query(requester.qp()).max_rd_atomic, requester.device().limits().max_qp_init_rd_atom);
  peer.notify();
  EXPECT_TRUE(peer.exits_cleanly());
}

TEST(Crossing, ARefusedKeyFailsBothEnds) {
  Process peer([](const Channel& test) {
    const Endpoint target = connect_from_afar(test);
    EXPECT_EQ(target.device().next_event(), (Event{IBV_EVENT_QP_ACCESS_ERR, target.qp()}));
    EXPECT_EQ(target.read(8), zeros(8));
  });
  const Endpoint writer = connect_over(peer);
  EXPECT_EQ(
      writer.execute({IBV_WR_RDMA_WRITE, {writer.stage(pattern(8))}, stale(writer.peer_memory())}),
      IBV_WC_REM_ACCESS_ERR);
  EXPECT_TRUE(peer.exits_cleanly());
}

TEST(Crossing, RetriesRunOutWhenThePeerIsKilled) {
  Process peer(large_target);
  const Endpoint writer = connect_over(peer, {.connection = kImpatient});
  peer.kill();
  EXPECT_EQ(writer.execute({IBV_WR_RDMA_WRITE, {writer.sge(8)}, writer.peer_memory()}),
            IBV_WC_RETRY_EXC_ERR);
  EXPECT_TRUE(reason_mentions({"did not answer"}));
}

TEST(Crossing, SaysWhatKeepsAQpFromAnotherMachine) {
  Process peer([](const Channel& test) {
    move_to_host(1);
    const Endpoint distant;
    test.send(distant.address());
    test.send(distant.device().gid(0));
  });
  const auto distant = peer.receive<Address>();
  const auto refusal_of = [](const Address& address, ibv_qp_type type = IBV_QPT_RC) {
    Endpoint endpoint({.type = type});
    endpoint.connect(address, IBV_QPS_INIT);
    return try_modify(endpoint.qp(), transition_to(IBV_QPS_RTR, type, address));
  };
  EXPECT_EQ(refusal_of(distant, IBV_QPT_XRC_SEND), EOPNOTSUPP);

  Address changed = distant;
  changed.path.grh.sgid_index = 0;
  EXPECT_NE(refusal_of(changed), 0);
  EXPECT_TRUE(reason_mentions({"sgid_index"}));

  changed.path.grh.dgid = peer.receive<ibv_gid>();
  EXPECT_EQ(refusal_of(changed), ENETUNREACH);
  EXPECT_TRUE(reason_mentions({"link-local", "GID 1"}));
  EXPECT_TRUE(peer.exits_cleanly());

  Process unattached(
      [](const Channel& test) {
        const auto address = test.receive<Address>();
        Endpoint endpoint;
        endpoint.connect(address, IBV_QPS_INIT);
        EXPECT_NE(try_modify(endpoint.qp(), transition_to(IBV_QPS_RTR, IBV_QPT_RC, address)), 0);
        EXPECT_TRUE(reason_mentions({"--net"}));
      },
      {"VERBENA_NET="});
  unattached.send(distant);
  EXPECT_TRUE(unattached.exits_cleanly());
}

}  // namespace
}  // namespace verbena::test
