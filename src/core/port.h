// Queries of a port and its tables.
#pragma once

#include <infiniband/verbs.h>

#include <vector>

#include "core/context.h"

namespace verbena {

Result<ibv_port_attr> query_port(Context& context, std::uint32_t port);
// In units of 100 Mb/s.
Result<std::uint64_t> query_port_speed(Context& context, std::uint32_t port);

// Fails, silently, with ENODATA for an empty entry.
Result<ibv_gid_entry> query_gid_entry(Context& context, std::uint32_t port, std::uint32_t index);
// An empty entry reads as zeros, of type InfiniBand.
Result<ibv_gid_entry> query_gid_or_zero(Context& context, std::uint32_t port, std::uint32_t index);
// The entries in use, of one port or of all.
Result<std::vector<ibv_gid_entry>> query_gids(Context& context, std::uint32_t port);
Result<std::vector<ibv_gid_entry>> query_gid_table(Context& context, std::size_t room);

Result<__be16> query_pkey(Context& context, std::uint32_t port, std::uint32_t index);
Result<int> find_pkey(Context& context, std::uint32_t port, __be16 pkey);

}  // namespace verbena
