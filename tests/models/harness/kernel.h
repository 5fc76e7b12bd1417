// The uverbs core: its objects, and the half of each command that no driver sees.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <variant>

#include "harness/adapter.h"

namespace verbena::model {

// A command with its framing removed.
struct Call {
  int file;
  bool is_extended;
  DriverData core;
  DriverData driver;
};

struct Region {
  std::uint32_t pd;
  std::uint64_t start;
  std::uint64_t length;
  std::uint64_t iova;
  unsigned access;
  bool is_valid;
};

// The objects of one kind, by handle. Each belongs to the open file that made it.
template <class T>
class Objects {
 public:
  struct Entry {
    int file;
    T object;
  };

  // Takes the lowest free handle, from 1. A stock provider indexes arrays by a region's.
  std::pair<std::uint32_t, T&> add(int file, T object) {
    std::uint32_t handle = 1;
    while (entries.contains(handle)) ++handle;
    return {handle, entries.emplace(handle, Entry{file, std::move(object)}).first->second.object};
  }
  T& at(int file, std::uint32_t handle) {
    const auto found = entries.find(handle);
    if (found == entries.end() || found->second.file != file) throw Refusal{EINVAL};
    return found->second.object;
  }
  bool any(auto predicate) const {
    return std::ranges::any_of(entries, [&](auto& item) { return predicate(item.second.object); });
  }
  void remove_owned_by(int file, auto destroy) {
    for (auto& [handle, entry] : entries) {
      if (entry.file == file) destroy(entry.object);
    }
    std::erase_if(entries, [&](const auto& item) { return item.second.file == file; });
  }

  std::map<std::uint32_t, Entry> entries;
};

class Kernel {
 public:
  static Kernel& instance();

  // What write() on the node does. Throws Refusal.
  void execute(int file, std::span<const std::byte> written);
  void release(int file);

  Adapter& adapter() { return *adapter_; }
  Qp& qp_numbered(std::uint32_t number);
  Region* valid_region(std::uint32_t key, std::uint32_t pd);

  // Recursive, because a model closes and maps through the calls that we replace.
  std::recursive_mutex lock;

 private:
  struct Method;
  static const Method& method_for(std::uint32_t command);

  Kernel();

  void get_context(const Call& call);
  void query_device(const Call& call);
  void query_port(const Call& call);
  void alloc_pd(const Call& call);
  void dealloc_pd(const Call& call);
  void reg_mr(const Call& call);
  void dereg_mr(const Call& call);
  void create_ah(const Call& call);
  void destroy_ah(const Call& call);
  void create_channel(const Call& call);
  void create_cq(const Call& call);
  void destroy_cq(const Call& call);
  void create_qp(const Call& call);
  void query_qp(const Call& call);
  void modify_qp(const Call& call);
  void destroy_qp(const Call& call);

  std::unique_ptr<Adapter> adapter_;
  std::map<int, std::shared_ptr<EventFile>> contexts_;  // The async file of each open node.
  Objects<std::shared_ptr<EventFile>> channels_;
  Objects<std::monostate> pds_;
  Objects<std::uint32_t> address_handles_;  // Each holds its domain.
  Objects<Region> regions_;
  Objects<Cq> cqs_;
  Objects<Qp> qps_;
};

}  // namespace verbena::model
