// What the status of a REJ or a SIDR_REP means.
#pragma once

#include "core/result.h"
#include "wire/cm.h"

namespace verbena::cm {

Error refusal_reason(const wire::CmMessage& refusal);

}  // namespace verbena::cm
