// The twenty C++ operators.
//
// Where an operator comes down to the allocator's malloc or free, the shim calls that itself. So the
// caller is the program and not libstdc++, and no new-handler or exception runs inside a call that the
// shim has to finish. Only a `new` that fails goes on to the real operator. Where the program has put
// operators of its own in between, the shim stands aside and sees the malloc that they end in.
#pragma once

namespace heapscape::shim {

void resolveOperators();

}  // namespace heapscape::shim
