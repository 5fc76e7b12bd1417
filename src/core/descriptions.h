// What the ibv_*_str functions return. Scripts match these words, so they are rdma-core's.
#pragma once

namespace verbena {

// Each gives "unknown" for a value that it does not know.
const char* describe_node_type(unsigned type);
const char* describe_port_state(unsigned state);
const char* describe_event_type(unsigned type);
const char* describe_status(unsigned status);
const char* describe_opcode(unsigned opcode);

}  // namespace verbena
