#include "harness/event_file.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <vector>

#include "harness/adapter.h"

namespace verbena::model {

EventFile::EventFile(std::size_t event_size) : event_size_(event_size) {
  if (pipe2(pipe_, O_CLOEXEC) != 0) throw Refusal{errno};
  fcntl(pipe_[1], F_SETFL, O_NONBLOCK);
}

EventFile::~EventFile() {
  close(pipe_[0]);
  close(pipe_[1]);
}

int EventFile::open_for_program() const {
  const int descriptor = fcntl(pipe_[0], F_DUPFD_CLOEXEC, 0);
  if (descriptor < 0) throw Refusal{errno};
  return descriptor;
}

bool EventFile::is_behind(int descriptor) const {
  struct stat ours {};
  struct stat theirs {};
  return fstat(pipe_[0], &ours) == 0 && fstat(descriptor, &theirs) == 0 &&
         ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino;
}

void EventFile::post(const void* event) const {
  if (write(pipe_[1], event, event_size_) < 0) violation("the program leaves its events unread");
}

std::uint32_t EventFile::withdraw(std::uint64_t user_handle) const {
  int waiting = 0;
  if (ioctl(pipe_[0], FIONREAD, &waiting) != 0 || waiting == 0) return 0;
  std::vector<std::byte> events(waiting);
  if (read(pipe_[0], events.data(), events.size()) != waiting) violation("events went missing");

  std::uint32_t withdrawn = 0;
  for (std::size_t at = 0; at < events.size(); at += event_size_) {
    if (std::memcmp(&events[at], &user_handle, sizeof user_handle) == 0) {
      ++withdrawn;
    } else {
      post(&events[at]);
    }
  }
  return withdrawn;
}

void raise_completion_event(Cq& cq) {
  if (!cq.channel) return;
  const ib_uverbs_comp_event_desc event{cq.user_handle};
  cq.channel->post(&event);
  ++cq.completion_events;
}

void raise_async_event(EventSource& source, ibv_event_type type) {
  const ib_uverbs_async_event_desc event{source.user_handle, type, 0};
  source.async_file->post(&event);
  ++source.async_events;
}

}  // namespace verbena::model
