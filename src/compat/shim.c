/*
 * libverbena-shim.so does its work through its DT_NEEDED entries; CMakeLists.txt says how.
 * ISO C has no empty translation unit, hence the declaration.
 */
extern int verbena_shim;
