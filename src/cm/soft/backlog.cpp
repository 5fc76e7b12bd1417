// A listener's requests that wait for the program to take earlier ones.
#include "cm/soft/soft_id.h"

namespace verbena::cm {
namespace {

// From other machines, beyond the backlog. More are dropped, and their senders resend.
constexpr std::size_t kMostWaitingRequests = 1024;

}  // namespace

bool SoftId::take_request(Connection& connection) {
  std::deque<Connection*>& waiting = backlog_->waiting;
  while (!waiting.empty() && waiting.front()->state() != Connection::State::kRequestReceived) {
    Connection& abandoned = *waiting.front();
    waiting.pop_front();
    abandoned.release();
  }
  if (backlog_->room > 0) {
    announce(connection);
  } else if (connection.peer().is_remote() && waiting.size() >= kMostWaitingRequests) {
    return false;
  } else {
    waiting.push_back(&connection);
  }
  return true;
}

void SoftId::leave_backlog() {
  if (stage_ == Stage::kListening) return;
  const std::shared_ptr<Backlog> backlog = std::exchange(backlog_, nullptr);
  if (backlog == nullptr) return;
  ++backlog->room;
  while (backlog->listener != nullptr && backlog->room > 0 && !backlog->waiting.empty()) {
    Connection& next = *backlog->waiting.front();
    backlog->waiting.pop_front();
    if (next.state() == Connection::State::kRequestReceived) {
      backlog->listener->announce(next);
    } else {
      next.release();  // Its sender has given up.
    }
  }
}

}  // namespace verbena::cm
