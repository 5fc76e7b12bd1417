#include "support/buffer.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

namespace verbena::test {

std::size_t page_size() { return sysconf(_SC_PAGESIZE); }

Pages::Pages(std::size_t size) : data_(nullptr, Unmap{size}) {
  void* const data = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (data == MAP_FAILED) abandon_for_errno("mmap");
  data_.reset(static_cast<char*>(data));
}

void Pages::Unmap::operator()(char* data) const { munmap(data, size); }

std::uint64_t Pages::address(std::size_t offset) const {
  return reinterpret_cast<std::uintptr_t>(data()) + offset;
}

Bytes Pages::read(std::size_t length, std::size_t offset) const {
  if (offset + length > size()) abandon_test("the test reads beyond its buffer");
  return {data() + offset, length};
}

void Pages::write(const Bytes& bytes, std::size_t offset) const {
  if (offset + bytes.size() > size()) abandon_test("the test writes beyond its buffer");
  std::memcpy(data() + offset, bytes.data(), bytes.size());
}

void Pages::protect(std::size_t page, int rights) const {
  require_system(mprotect(data() + page * page_size(), page_size(), rights), "mprotect");
}

Buffer::Buffer(ibv_pd* pd, std::size_t size, unsigned access)
    : Pages(size), mr_(require_object(ibv_reg_mr(pd, data(), size, access), "ibv_reg_mr")) {}

ibv_sge Buffer::sge(std::size_t length, std::size_t offset) const {
  return {address(offset), static_cast<std::uint32_t>(length), mr_->lkey};
}

Remote Buffer::remote(std::size_t offset) const { return {address(offset), mr_->rkey}; }

ibv_sge Buffer::stage(const Bytes& bytes, std::size_t offset) const {
  write(bytes, offset);
  return sge(bytes.size(), offset);
}

}  // namespace verbena::test
