// The half of borrowing.h and relocation.h that would change a process. Commands refuse before they get here.

#include "recorder/machine/borrowing.h"
#include "recorder/machine/machine.h"
#include "recorder/machine/relocation.h"

namespace heapscape::recorder {
namespace {

[[noreturn]] void refuse() {
    throw CannotPatch(machine::kWhyNoPatching);
}

}  // namespace

void prepareCall(Registers&, const SystemCall&, Address, Address) {
    refuse();
}
void setExtendedState(int64_t, std::span<const std::byte>) {
    refuse();
}
std::string_view callAndReturnCode() {
    refuse();
}
std::string_view signalReturnCode() {
    refuse();
}
ReturnFrame returnFrame(Address, Address, const Registers&, std::span<const std::byte>, uint64_t) {
    refuse();
}
void returnThrough(Address, ReturnFrame&) {
    refuse();
}
std::vector<InterruptedState> interruptedStatesIn(Address, std::span<const uint64_t>) {
    refuse();
}
Address EntryPatch::resumeAt(Address) const {
    refuse();
}
EntryPatch planEntryPatch(const FunctionCode&, Address, Address) {
    refuse();
}
Code detourToHook(Address, Address, bool) {
    refuse();
}

}  // namespace heapscape::recorder
