// Built against an installation. It succeeds if one of our allocators serves malloc.
#include <heapscape/probe.h>
#include <hsmalloc.h>
#include <stdlib.h>

int main(void) {
    HEAPSCAPE_MARK("linked");
    return sallocx(malloc(100), 0) == nallocx(100, 0) ? 0 : 1;
}
