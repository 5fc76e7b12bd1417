#include "support/process.h"

#include <spawn.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <exception>
#include <iostream>
#include <string_view>
#include <vector>

#include "support/wait.h"

namespace verbena::test {
namespace {

constexpr std::string_view kStartedFlag = "--started-process";
constexpr int kChannelFd = 3;

bool in_started_process = false;

// The image is loaded at another address each time, but its functions keep their distances.
std::uintptr_t image_anchor() { return reinterpret_cast<std::uintptr_t>(&passive_target); }

pid_t spawn_self(std::vector<std::string> arguments, int channel, int errors) {
  std::vector<char*> argv;
  argv.reserve(arguments.size() + 1);
  for (std::string& argument : arguments) argv.push_back(argument.data());
  argv.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, errors, STDERR_FILENO);
  posix_spawn_file_actions_adddup2(&actions, channel, kChannelFd);
  pid_t pid = 0;
  const int code = posix_spawn(&pid, "/proc/self/exe", &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  require_success(code, "posix_spawn");
  return pid;
}

int await_status(pid_t pid, int options) {
  int status = 0;
  require_system(waitpid(pid, &status, options), "waitpid");
  return status;
}

}  // namespace

void Channel::send_file(const Descriptor& file) const { send(std::array{getpid(), file.get()}); }

Descriptor Channel::receive_file() const {
  const auto [pid, fd] = receive<std::array<int, 2>>();
  const std::string path = "/proc/" + std::to_string(pid) + "/fd/" + std::to_string(fd);
  return Descriptor(require_system(open(path.c_str(), O_RDWR | O_CLOEXEC), "open"));
}

void Channel::meet() const {
  notify();
  await();
}

void Channel::send_bytes(const void* data, std::size_t size) const {
  require_system(::send(socket_.get(), data, size, MSG_NOSIGNAL), "sending to the other process");
}

void Channel::receive_bytes(void* data, std::size_t size) const {
  // A started process waits as long as its test needs, and ends with it.
  if (!in_started_process) await_readable(socket_.get());
  if (recv(socket_.get(), data, size, MSG_TRUNC) != static_cast<ssize_t>(size)) {
    abandon_test("the other process has ended or is out of step");
  }
}

Process::Process(Body body, std::initializer_list<std::string> environment)
    : errors_(anonymous_file()) {
  std::array<int, 2> sockets{};
  require_system(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets.data()),
                 "socketpair");
  adopt(Descriptor(sockets[0]));
  const Descriptor far_end(sockets[1]);

  const std::uintptr_t distance = reinterpret_cast<std::uintptr_t>(body) - image_anchor();
  std::vector<std::string> arguments = {"test-process", std::string(kStartedFlag),
                                        std::to_string(distance)};
  arguments.insert(arguments.end(), environment);
  pid_ = spawn_self(std::move(arguments), far_end.get(), errors_.get());
}

Process::~Process() {
  if (pid_ == 0) return;
  ::kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
  ADD_FAILURE() << "a process was left running; its stderr:\n" << errors();
}

void Process::stop() const {
  require_system(::kill(pid_, SIGSTOP), "kill");
  if (!WIFSTOPPED(await_status(pid_, WUNTRACED))) abandon_test("the process has ended");
}

void Process::resume() const { require_system(::kill(pid_, SIGCONT), "kill"); }

void Process::kill() {
  require_system(::kill(pid_, SIGKILL), "kill");
  const int status = await_status(std::exchange(pid_, 0), 0);
  EXPECT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL) << errors();
}

testing::AssertionResult Process::exits_cleanly() {
  const int status = await_status(std::exchange(pid_, 0), 0);
  if (status == 0) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "wait status " << status << "; stderr:\n" << errors();
}

std::string Process::errors() const {
  std::string text;
  std::array<char, 4096> block{};
  for (;;) {
    const ssize_t count =
        pread(errors_.get(), block.data(), block.size(), static_cast<off_t>(text.size()));
    if (count <= 0) return text;
    text.append(block.data(), count);
  }
}

bool is_started_process(std::span<char*> arguments) {
  return arguments.size() >= 3 && arguments[1] == kStartedFlag;
}

int run_started_process(std::span<char*> arguments) try {
  in_started_process = true;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  fcntl(kChannelFd, F_SETFD, FD_CLOEXEC);
  // NOLINTNEXTLINE(concurrency-mt-unsafe): there is one thread so far.
  for (char* setting : arguments.subspan(3)) putenv(setting);
  const auto body = reinterpret_cast<Process::Body>(image_anchor() + std::stoull(arguments[2]));
  body(Channel(Descriptor(kChannelFd)));
  return testing::UnitTest::GetInstance()->Failed() ? EXIT_FAILURE : EXIT_SUCCESS;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return EXIT_FAILURE;
}

Endpoint connect_over(const Channel& channel, const Options& options) {
  Endpoint endpoint(options);
  channel.send(endpoint.address());
  endpoint.connect(channel.receive<Address>());
  channel.meet();
  return endpoint;
}

void passive_target(const Channel& test) {
  const Endpoint target = connect_over(test);
  test.await();
}

}  // namespace verbena::test
