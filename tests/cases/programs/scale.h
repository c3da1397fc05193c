// By how much a program's data is multiplied. `./dev bench regions` builds some of them with larger heaps.
#pragma once

#ifndef SCALE
#define SCALE 1
#endif
