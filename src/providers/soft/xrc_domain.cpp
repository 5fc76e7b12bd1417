#include "providers/soft/xrc_domain.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "core/domains.h"
#include "providers/soft/network.h"
#include "providers/soft/soft_context.h"

namespace verbena::soft {
namespace {

class SoftXrcDomain final : public XrcDomain {
 public:
  SoftXrcDomain(Context& owner, std::uint64_t id, Descriptor file, std::shared_ptr<Descriptor> name)
      : XrcDomain(owner), id_(id), file_(std::move(file)), name_(std::move(name)) {}

  [[nodiscard]] std::uint64_t id() const { return id_; }
  void after_fork() override {
    if (name_ != nullptr) name_->close();
  }

 private:
  std::uint64_t id_;
  Descriptor file_;                   // Keeps the inode from passing to another file.
  std::shared_ptr<Descriptor> name_;  // Shows other processes that the domain exists.
};

}  // namespace

std::uint64_t xrc_domain_id(ibv_xrcd* xrcd) {
  return static_cast<SoftXrcDomain&>(object_of(xrcd)).id();
}

Made<XrcDomain> SoftContext::make_xrc_domain(int descriptor, int open_flags) {
  if (descriptor == -1)
    return std::make_unique<SoftXrcDomain>(*this, random_bits() | 1, Descriptor(), nullptr);
  Result<Descriptor> file = Descriptor::adopt(fcntl(descriptor, F_DUPFD_CLOEXEC, 0), "use fd");
  if (!file) return pass_on(file);
  struct stat status {};
  if (fstat(file->get(), &status) != 0) return fail_errno("identify fd");
  const std::uint64_t id = ((status.st_dev * 0x9e3779b97f4a7c15 + status.st_ino) << 1) | 1;

  Result<Network*> network = node_->join_fabric();
  if (!network) return pass_on(network);
  const std::string topic = text("x{:016x}", id);
  const bool may_create = (open_flags & O_CREAT) != 0;
  if (!may_create || (open_flags & O_EXCL) != 0) {
    Result<std::vector<std::uint32_t>> holders =
        (*network)->fabric().directory().subscribers(topic);
    if (!holders) return pass_on(holders);
    if (holders->empty() && !may_create)
      return fail(EAGAIN, "the file has no domain, and oflags lacks O_CREAT");
    if (!holders->empty() && (open_flags & O_EXCL) != 0) {
      return fail(EINVAL, "the file has a domain already, and oflags has O_EXCL");
    }
  }
  Result<std::shared_ptr<Descriptor>> name = (*network)->xrc().hold_name(topic);
  if (!name) return pass_on(name);
  return std::make_unique<SoftXrcDomain>(*this, id, std::move(*file), std::move(*name));
}

}  // namespace verbena::soft
