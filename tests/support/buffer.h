// Memory for requests to work on.
#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>
#include <memory>

#include "support/bytes.h"
#include "support/owned.h"

namespace verbena::test {

inline constexpr unsigned kRemoteAccess =
    IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
inline constexpr unsigned kFullAccess = IBV_ACCESS_LOCAL_WRITE | kRemoteAccess | IBV_ACCESS_MW_BIND;

std::size_t page_size();

// A place in a peer's memory.
struct Remote {
  std::uint64_t address = 0;
  std::uint32_t key = 0;
};

// Zeroed pages that are not registered.
class Pages {
 public:
  explicit Pages(std::size_t size);

  [[nodiscard]] char* data() const { return data_.get(); }
  [[nodiscard]] std::size_t size() const { return data_.get_deleter().size; }
  [[nodiscard]] std::uint64_t address(std::size_t offset = 0) const;
  [[nodiscard]] Bytes read(std::size_t length, std::size_t offset = 0) const;
  void write(const Bytes& bytes, std::size_t offset = 0) const;
  // Sets the PROT_* rights of one page.
  void protect(std::size_t page, int rights) const;

 private:
  struct Unmap {
    std::size_t size;
    void operator()(char* data) const;
  };
  std::unique_ptr<char, Unmap> data_;
};

// Zeroed pages, registered as one region.
class Buffer : public Pages {
 public:
  Buffer(ibv_pd* pd, std::size_t size, unsigned access = kFullAccess);

  [[nodiscard]] ibv_mr* mr() const { return mr_.get(); }
  [[nodiscard]] ibv_sge sge(std::size_t length, std::size_t offset = 0) const;
  [[nodiscard]] Remote remote(std::size_t offset = 0) const;
  // Writes the bytes and returns the entry that names them.
  [[nodiscard]] ibv_sge stage(const Bytes& bytes, std::size_t offset = 0) const;
  void deregister() { mr_.reset(); }

 private:
  Owned<ibv_mr> mr_;
};

// A key that differs from a valid one only in its low byte, as a stale key would.
inline std::uint32_t stale(std::uint32_t key) { return ibv_inc_rkey(key); }
inline ibv_sge stale(ibv_sge entry) { return {entry.addr, entry.length, stale(entry.lkey)}; }
inline Remote stale(Remote place) { return {place.address, stale(place.key)}; }

}  // namespace verbena::test
