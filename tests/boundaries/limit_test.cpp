// The limits of docs/limits.md that are not counts of objects, at each and past it.
#include <infiniband/verbenadv.h>

#include <array>
#include <deque>
#include <set>
#include <vector>

#include "boundaries/capped.h"
#include "boundaries/mock_peer.h"
#include "cm/ids.h"
#include "net/hosts.h"

namespace verbena::test {
namespace {

using StatedLimit = Capped;
using CostlyLimit = Capped;

constexpr std::uint32_t kMostProcesses = 1022;

bool allow_descriptors(rlim_t count) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = std::max(limit.rlim_cur, count);
  return setrlimit(RLIMIT_NOFILE, &limit) == 0;
}

// The next process is refused until `make_room` has run.
template <class MakeRoom>
void expect_fabric_full_until(MakeRoom make_room) {
  Process late([](const Channel& test) {
    const Device device;
    const Owned<ibv_cq> cq = device.create_cq(1);
    EXPECT_EQ(refusal(device.try_create_qp(cq.get(), {1, 1, 1, 1})), ENOSPC);
    EXPECT_TRUE(reason_mentions({"limit of 1022 processes"}));
    test.notify();
    test.await();
    EXPECT_EQ(refusal(device.try_create_qp(cq.get(), {1, 1, 1, 1})), 0);
  });
  late.await();
  make_room();
  late.notify();
  EXPECT_TRUE(late.exits_cleanly());
}

TEST_F(StatedLimit, OnProcessesLeavesTheLastSlotToTheNext) {
  if (!allow_descriptors(rlim_t{2} * kMostProcesses)) GTEST_SKIP() << "ulimit -n is too low";
  const FabricNames names;
  std::vector<Descriptor> slots;
  for (std::uint32_t slot = 1; slot <= kMostProcesses; ++slot) {
    slots.push_back(names.hold_slot(slot));
  }
  expect_fabric_full_until([&] { slots.pop_back(); });
}

TEST_F(CostlyLimit, OnProcessesCanBeReachedWithAllOfThemLinkedToOne) {
  if (!allow_descriptors(rlim_t{5} * kMostProcesses)) GTEST_SKIP() << "ulimit -n is too low";
  const auto device = std::make_shared<Device>();
  std::deque<Process> peers;
  std::deque<Endpoint> spokes;
  while (1 + peers.size() < kMostProcesses) {
    spokes.push_back(connect_over(peers.emplace_back(passive_target), {.device = device}));
  }
  for (const Endpoint& spoke : spokes) spoke.post(fetch_add(spoke, spoke.peer_memory(), 1));
  for (const Endpoint& spoke : spokes) EXPECT_TRUE(succeeded(spoke.next_send(), IBV_WC_FETCH_ADD));
  expect_fabric_full_until([&] {
    for (const Process& peer : peers) peer.notify();
    for (Process& peer : peers) EXPECT_TRUE(peer.exits_cleanly());
  });
}

TEST_F(StatedLimit, OnDevicesAndOnAFabricsNameCanBeUsed) {
  std::string fabric = "longest-" + std::to_string(getpid());
  fabric.resize(40, '-');
  Process process(
      [](const Channel&) {
        EXPECT_EQ(device_names().size(), 16U);
        const auto [sender, receiver] =
            connected_pair({}, {.device = std::make_shared<Device>("verbena15")});
        EXPECT_TRUE(delivers(sender, receiver));
        Parties().establish();
      },
      {"VERBENA_COUNT=16", "VERBENA_FABRIC=" + fabric});
  EXPECT_TRUE(process.exits_cleanly());
}

TEST_F(StatedLimit, OnASharedQueuesDepthCanBeFilledButNotExceeded) {
  const Device device;
  const Owned<ibv_srq> srq = device.create_srq(16'384);
  ibv_recv_wr request{};
  ibv_recv_wr* refused = nullptr;
  for (int i = 0; i < 16'384; ++i) ASSERT_EQ(ibv_post_srq_recv(srq.get(), &request, &refused), 0);
  EXPECT_EQ(ibv_post_srq_recv(srq.get(), &request, &refused), ENOMEM);
}

TEST_F(StatedLimit, OnAReadsScatterEntriesCanBeUsedButNotExceeded) {
  const auto [reader, target] = connected_pair({.capacity = {1, 1, 30, 1, 0}});
  target.buffer().write(pattern(30));
  SgeList entries;
  for (std::size_t i = 0; i < 30; ++i) entries.push_back(reader.sge(1, i));
  EXPECT_EQ(reader.execute({IBV_WR_RDMA_READ, entries, reader.peer_memory()}), IBV_WC_SUCCESS);
  EXPECT_EQ(reader.read(30), pattern(30));
  entries.push_back(reader.sge(1));
  EXPECT_EQ(reader.try_post({IBV_WR_RDMA_READ, entries, reader.peer_memory()}), EINVAL);
}

TEST_F(CostlyLimit, OnACqsEntriesCanBeFilledAndThenOverruns) {
  constexpr int kEntries = 4'194'303;
  constexpr int kDepth = 16'384;
  const Device device;
  const Owned<ibv_cq> cq = device.create_cq(kEntries);
  std::vector<Owned<ibv_qp>> qps;
  for (int id = 0; id <= kEntries; ++id) {
    if (id % kDepth == 0) {
      // In ERR, each receive completes at once.
      ibv_qp* qp = qps.emplace_back(own(device.try_create_qp(cq.get(), {1, kDepth, 1, 1}))).get();
      bring_up(qp, {}, {}, IBV_QPS_INIT);
      ASSERT_EQ(try_modify(qp, {{.qp_state = IBV_QPS_ERR}, IBV_QP_STATE}), 0);
    }
    ASSERT_FALSE(id == kEntries && device.has_event());
    ASSERT_EQ(try_post_receive(qps.back().get(), {}, id), 0);
  }
  EXPECT_EQ(device.next_event(), (Event{IBV_EVENT_CQ_ERR, cq.get()}));
  for (int id = 0; id < kEntries; ++id) ASSERT_EQ(next_completion(cq.get()).wr_id, id);
}

TEST_F(StatedLimit, OnABacklogIsTheKernelsAndLaterRequestsWait) {
  Process process([](const Channel&) {
    const Parties barrier;
    const CmChannel passive;
    const CmId busy = new_listener(passive, RDMA_PS_TCP, 5000);
    const CmId idle = new_listener(passive);
    // More wait than another machine's may.
    std::vector<CmId> clients(1024 + 1025 + 1);
    for (CmId& client : clients) {
      const CmId& listener = &client == &clients.back() ? idle : busy;
      client = new_routed(barrier.active, local_address(listener));
      start_connecting(client);
    }
    start_connecting(barrier.client);  // Its request follows all of those.
    std::vector<CmId> servers;
    servers.push_back(next_request(barrier.passive));
    // The idle listener's request passes just those that wait.
    for (std::size_t place = 0; place < clients.size(); ++place) {
      const CmEvent request = passive.expect(RDMA_CM_EVENT_CONNECT_REQUEST);
      servers.emplace_back(request.id);
      ASSERT_EQ(request.listen_id, place == 1024 ? idle.get() : busy.get()) << place;
    }
  });
  EXPECT_TRUE(process.exits_cleanly());
}

// test_limits.py makes the two hosts. Which requests were dropped and resent does not show.
TEST_F(CostlyLimit, OnWaitingRequestsFromAnotherMachineLosesNone) {
  static constexpr std::size_t kRequests = 1 + 1024 + 64;
  Process server([](const Channel& test) {
    const CmChannel channel;
    const CmId listener = new_listener(channel, RDMA_PS_TCP, 1);
    const CmChannel barrier_channel;
    const CmId barrier = new_listener(barrier_channel);
    test.send(std::array{local_address(listener), local_address(barrier)});
    const CmId last = next_request(barrier_channel);
    std::set<std::uint16_t> ports;
    std::vector<CmId> requests(kRequests);
    for (CmId& request : requests) {
      request = next_request(channel);
      ports.insert(peer_address(request).port());
    }
    EXPECT_EQ(ports.size(), kRequests);
  });
  Process client([](const Channel& test) {
    move_to_host(1);
    const auto listeners = test.receive<std::array<IpAddress, 2>>();
    const CmChannel channel;
    std::vector<CmId> clients;
    while (clients.size() <= kRequests) {
      const IpAddress& listener = listeners.at(clients.size() == kRequests ? 1 : 0);
      start_connecting(clients.emplace_back(new_routed(channel, listener)));
    }
    test.await();
  });
  client.send(server.receive<std::array<IpAddress, 2>>());
  EXPECT_TRUE(server.exits_cleanly());
  client.notify();
  EXPECT_TRUE(client.exits_cleanly());
}

// Each of these is refused with one byte more, and then arrives whole.
void pass_private_data(rdma_port_space space, std::size_t in_request, std::size_t in_reply,
                       std::size_t in_rejection) {
  const std::string data(255, 'x');
  const auto offer = [&](auto call, const CmId& id, std::size_t size) {
    rdma_conn_param param = parameters(std::string_view(data).substr(0, size));
    return code_of(call(id.get(), &param));
  };
  const auto reject = [](rdma_cm_id* id, const rdma_conn_param* param) {
    return rdma_reject(id, param->private_data, param->private_data_len);
  };
  const auto answer_with = [&](auto call, std::size_t size, bool is_past_the_limit) {
    const Parties both(space);
    EXPECT_EQ(offer(rdma_connect, new_routed(both.active, local_address(both.listener), space),
                    in_request + 1),
              EINVAL);
    ASSERT_EQ(offer(rdma_connect, both.client, in_request), 0);
    const CmEvent request = both.passive.expect(RDMA_CM_EVENT_CONNECT_REQUEST);
    const CmId server(request.id);
    EXPECT_EQ(request.data, data.substr(0, in_request));
    ASSERT_EQ(offer(call, server, size), is_past_the_limit ? EINVAL : 0);
    if (is_past_the_limit) return;
    EXPECT_EQ(both.active.next().data, data.substr(0, size));
  };
  answer_with(rdma_accept, in_reply, false);
  answer_with(rdma_accept, in_reply + 1, true);
  answer_with(reject, in_rejection, false);
  answer_with(reject, in_rejection + 1, true);
}

TEST_F(StatedLimit, OnPrivateDataHoldsForEachMessageOfEachPortSpace) {
  Process process([](const Channel&) {
    pass_private_data(RDMA_PS_TCP, 56, 196, 148);
    pass_private_data(RDMA_PS_UDP, 180, 136, 136);
  });
  EXPECT_TRUE(process.exits_cleanly());
}

TEST_F(StatedLimit, OnARulesLengthIs256Characters) {
  Process process([](const Channel&) {
    const Device device;
    std::string rule = "drop,process=";
    rule.resize(256, 'a');
    EXPECT_EQ(verbenadv_add_fault(rule.c_str(), 0, nullptr), 0);
    EXPECT_EQ(verbenadv_add_fault((rule + 'a').c_str(), 0, nullptr), EINVAL);
    EXPECT_TRUE(reason_mentions({"at most 256 characters"}));
  });
  EXPECT_TRUE(process.exits_cleanly());
}

// Past this limit a use is undefined again, so there is nothing to test.
TEST_F(StatedLimit, OnDestroyedObjectsThatStrictRecognisesCanBeReached) {
  Process process(
      [](const Channel&) {
        const Device device;
        ibv_pd* first = device.create_pd().release();
        EXPECT_EQ(ibv_dealloc_pd(first), 0);
        for (int i = 1; i < 16'384; ++i) device.create_pd().reset();
        EXPECT_EQ(ibv_dealloc_pd(first), EINVAL);
      },
      {"VERBENA_STRICT=1"});
  EXPECT_TRUE(process.exits_cleanly());
  EXPECT_TRUE(mentions(process.errors(), {"use-after-destroy"}));
}

}  // namespace
}  // namespace verbena::test
