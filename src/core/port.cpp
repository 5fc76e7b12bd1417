#include "core/port.h"

#include <endian.h>

#include "core/rates.h"

namespace verbena {

Result<ibv_port_attr> query_port(Context& context, std::uint32_t port) {
  VERBENA_TRY(context.check_port(port));
  return context.read_port(static_cast<std::uint8_t>(port));
}

Result<std::uint64_t> query_port_speed(Context& context, std::uint32_t port) {
  return query_port(context, port).map([](const ibv_port_attr& attr) -> std::uint64_t {
    return rate_of(attr).tenths;
  });
}

Result<ibv_gid_entry> query_gid_entry(Context& context, std::uint32_t port, std::uint32_t index) {
  Result<ibv_port_attr> attr = query_port(context, port);
  if (!attr) return pass_on(attr);
  if (index >= static_cast<std::uint32_t>(attr->gid_tbl_len)) {
    return fail(EINVAL, "GID index {} is beyond the table, whose gid_tbl_len is {}",
                static_cast<int>(index), attr->gid_tbl_len);
  }
  Result<ibv_gid_entry> entry = context.read_gid(static_cast<std::uint8_t>(port), index);
  if (!entry && entry.error().code == ENODATA) entry.error().voice = Voice::kNever;
  return entry;
}

Result<ibv_gid_entry> query_gid_or_zero(Context& context, std::uint32_t port, std::uint32_t index) {
  Result<ibv_gid_entry> entry = query_gid_entry(context, port, index);
  if (!entry && entry.error().code == ENODATA) return ibv_gid_entry{};
  return entry;
}

Result<std::vector<ibv_gid_entry>> query_gids(Context& context, std::uint32_t port) {
  Result<ibv_port_attr> attr = query_port(context, port);
  if (!attr) return pass_on(attr);
  std::vector<ibv_gid_entry> entries;
  for (int index = 0; index < attr->gid_tbl_len; ++index) {
    Result<ibv_gid_entry> entry = context.read_gid(static_cast<std::uint8_t>(port), index);
    if (entry) {
      entries.push_back(*entry);
    } else if (entry.error().code != ENODATA) {
      return pass_on(entry);
    }
  }
  return entries;
}

Result<std::vector<ibv_gid_entry>> query_gid_table(Context& context, std::size_t room) {
  std::vector<ibv_gid_entry> table;
  for (std::uint32_t port = 1; port <= context.limits().phys_port_cnt; ++port) {
    Result<std::vector<ibv_gid_entry>> entries = query_gids(context, port);
    if (!entries) return entries;
    table.insert(table.end(), entries->begin(), entries->end());
  }
  if (table.size() > room) {
    return fail(EINVAL, "max_entries is {}, but the tables hold {} GIDs", room, table.size());
  }
  return table;
}

Result<__be16> query_pkey(Context& context, std::uint32_t port, std::uint32_t index) {
  Result<ibv_port_attr> attr = query_port(context, port);
  if (!attr) return pass_on(attr);
  if (index >= attr->pkey_tbl_len) {
    return fail(EINVAL, "P_Key index {} is beyond the table, whose pkey_tbl_len is {}",
                static_cast<int>(index), attr->pkey_tbl_len);
  }
  return context.read_pkey(static_cast<std::uint8_t>(port), index);
}

Result<int> find_pkey(Context& context, std::uint32_t port, __be16 pkey) {
  Result<ibv_port_attr> attr = query_port(context, port);
  if (!attr) return pass_on(attr);
  for (int index = 0; index < attr->pkey_tbl_len; ++index) {
    Result<__be16> entry = context.read_pkey(static_cast<std::uint8_t>(port), index);
    if (!entry) return pass_on(entry);
    if (*entry == pkey) return index;
  }
  return fail(ENOENT, "port {} has no P_Key {:#06x}", port, be16toh(pkey));
}

}  // namespace verbena
