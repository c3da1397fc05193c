// For the tests of what changes a running process, which some processors refuse.
#pragma once

#include <gtest/gtest.h>

#include "recorder/machine/machine.h"

#define SKIP_WITHOUT_PATCHING() \
    if (::heapscape::machine::kWhyNoPatching != nullptr) GTEST_SKIP() << ::heapscape::machine::kWhyNoPatching
