// Two builds that meet either work together or name each other. The other one is a mock.
#include <sys/socket.h>

#include <array>

#include "abi/cm_calls.h"
#include "boundaries/mock_peer.h"
#include "core/text.h"
#include "link/shared_layout.h"
#include "support/assertions.h"
#include "sysfs/interface.h"

extern "C" const verbena::sysfs::Interface* verbena_device_files();

namespace verbena::test {
namespace {

constexpr std::uint32_t kOtherProtocol = link::kProtocolVersion + 1;

std::string both_protocols() {
  return text("link protocol {}, and this build {}", kOtherProtocol, link::kProtocolVersion);
}

std::optional<HeardGreeting> answer_of(const Process& process, std::uint32_t version) {
  const Descriptor link =
      FabricNames().connect_to_slot(link::slot_of(process.receive<std::uint32_t>()));
  greet(link, version);
  return await_greeting(link);
}

// This also shows that the mock's greeting is refused elsewhere for no fault of its own.
TEST(AnotherBuild, WithTheSameProtocolGetsALink) {
  Process ours(serve_after_visitors);
  const HeardGreeting answer = answer_of(ours, link::kProtocolVersion).value();
  EXPECT_EQ(answer.version, link::kProtocolVersion);
  EXPECT_TRUE(answer.has_descriptors);
  EXPECT_TRUE(still_serves(ours));
  EXPECT_EQ(ours.errors(), "");
}

TEST(AnotherBuild, ThatCallsInAnotherProtocolIsToldOursAndGetsNoLink) {
  Process ours(serve_after_visitors);
  const HeardGreeting answer = answer_of(ours, kOtherProtocol).value();
  EXPECT_EQ(answer.version, link::kProtocolVersion);
  EXPECT_FALSE(answer.has_descriptors);
  EXPECT_TRUE(still_serves(ours));
  EXPECT_TRUE(mentions(ours.errors(), {both_protocols()}));
}

TEST(AnotherBuild, ThatAnswersInAnotherProtocolFailsTheRequestsForIt) {
  const Descriptor slot = FabricNames().hold_slot(kMockSlot);
  Process ours([](const Channel& test) {
    Endpoint sender({.connection = {.timeout = 0}});  // For ever, so only the refusal can fail it.
    sender.connect(mock_address(sender.device()));
    sender.post({});
    test.notify();
    EXPECT_TRUE(failed(sender.next_send(), IBV_WC_RETRY_EXC_ERR));
  });
  ours.await();
  const Descriptor link = accept_link(slot);
  greet(link, kOtherProtocol);
  EXPECT_TRUE(ours.exits_cleanly());
  EXPECT_TRUE(mentions(ours.errors(), {both_protocols()}));
}

TEST(AnotherBuild, OfTheCommandIsToldTheVersionThatRefusesItsRequest) {
  Process ours(serve_after_visitors);
  static_cast<void>(ours.receive<std::uint32_t>());
  const Descriptor asker = FabricNames().ask_about_faults(ours.pid(), "pause 1");
  await_readable(asker.get());
  std::array<char, 256> answer{};
  require_system(recv(asker.get(), answer.data(), answer.size() - 1, 0), "recv");
  EXPECT_TRUE(mentions(answer.data(), {"no " VERBENA_VERSION "\n", "no request \"pause\""}));
  EXPECT_TRUE(still_serves(ours));
}

TEST(AnotherBuild, OfLibrdmacmGetsNoTable) {
  EXPECT_EQ(verbena_cm_calls("9.9.9-abc"), nullptr);
  EXPECT_EQ(errno, ELIBBAD);
  EXPECT_TRUE(reason_mentions({"9.9.9-abc", VERBENA_VERSION "-"}));
}

TEST(AnotherBuild, OfTheShimIsShownNoFiles) {
  Process ours([](const Channel&) {
    const auto find_as = [](unsigned version) {
      sysfs::File file{};
      return verbena_device_files()->find(version, AT_FDCWD, sysfs::kDeviceDirectory, true, file);
    };
    EXPECT_EQ(find_as(sysfs::kInterfaceVersion), 0);
    EXPECT_EQ(find_as(sysfs::kInterfaceVersion + 1), sysfs::kNotOurs);
  });
  EXPECT_TRUE(ours.exits_cleanly());
  EXPECT_TRUE(
      mentions(ours.errors(), {text("interface {}, and libibverbs.so.1 {}",
                                    sysfs::kInterfaceVersion + 1, sysfs::kInterfaceVersion)}));
}

}  // namespace
}  // namespace verbena::test
