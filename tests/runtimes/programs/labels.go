// Hands strings to C and never frees them, from several goroutines whose stacks grow and move.
package main

/*
#include <stdlib.h>
#include <string.h>
*/
import "C"

import (
	"strings"
	"sync"
	"time"
	"unsafe"
)

var label = strings.Repeat("l", 20000)

//go:noinline
func measure() {
	text := C.CString(label)
	C.strlen(text)
	C.free(unsafe.Pointer(text))
}

//go:noinline
func register() {
	C.strlen(C.CString(label))
}

//go:noinline
func descend(depth int) {
	if depth == 0 {
		C.free(C.malloc(3000001))
		return
	}
	descend(depth - 1)
}

func main() {
	descend(0)
	descend(200)
	var workers sync.WaitGroup
	for i := 0; i < 4; i++ {
		workers.Add(1)
		go func() {
			for request := 0; request < 800; request++ {
				measure()
				register()
				time.Sleep(time.Millisecond)
			}
			workers.Done()
		}()
	}
	workers.Wait()
}
