/*
 * Programs link vendor libraries that work only with their own build of libibverbs. A stand-in
 * lets them load. It has no device, so each function fails silently, in the way that its callers
 * expect. The caller's arguments are ignored, which every Linux calling convention allows.
 */
#pragma once

#include <errno.h> /* NOLINT(modernize-deprecated-headers): this is C. */

#define STAND_IN(type, name, result) \
  type name(void) {                  \
    errno = EOPNOTSUPP;              \
    return result;                   \
  }

#define RETURNS_ERRNO(name) STAND_IN(int, name, EOPNOTSUPP)
#define RETURNS_NEGATIVE_ERRNO(name) STAND_IN(int, name, -EOPNOTSUPP)
#define RETURNS_MINUS_ONE(name) STAND_IN(long, name, -1)
#define RETURNS_NULL(name) STAND_IN(void*, name, 0)
#define RETURNS_FALSE(name) STAND_IN(_Bool, name, 0)
#define RETURNS_NOTHING(name) STAND_IN(void, name, )
