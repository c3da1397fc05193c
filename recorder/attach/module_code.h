// A module's functions by name and by address, with their bytes. Addresses are those in the file, without the
// load bias. The code is read, not mapped: a page that we mapped would halve the program's share of it.
#pragma once

#include <map>
#include <string>

#include "recorder/machine/relocation.h"
#include "recorder/system/descriptor.h"

namespace heapscape::recorder {

class ModuleCode {
public:
    struct Function {
        AddressRange range;
        std::vector<std::string_view> names;
    };

    // Where the file has no symbol table, a separate debug file is sought by `path`'s debug link and by build
    // id. Failing that there are only the exported names. A file that is no ELF has nothing.
    ModuleCode(const Descriptor& file, const std::string& path);
    ModuleCode(const ModuleCode&) = delete;

    bool namesEveryFunction() const { return namesEveryFunction_; }
    const std::string& libraryName() const { return libraryName_; }  // its soname, if it has one
    AddressRange extent() const { return extent_; }

    const std::vector<Function>& functions() const { return functions_; }  // by address
    const Function* functionAt(Address address) const;
    const Function* functionNamed(std::string_view name) const;
    const std::map<std::string, Address, std::less<>>& variables() const { return variables_; }

    // Empty unless the file has all of the range.
    Code read(AddressRange range) const;
    Code bytesAfter(const Function& function) const;
    std::vector<Branch> branchesTo(std::span<const Address> targets) const;
    // The first string among its constants that has this in it.
    std::string textWith(std::string_view part) const;

private:
    struct Segment {
        AddressRange range;
        uint64_t offset;
        bool isCode;
    };

    // Stops when `visit` returns false. Pieces overlap by `overlap`.
    template <typename Visit>
    void inPieces(const Segment& segment, Bytes overlap, Visit&& visit) const;

    const Descriptor& file_;
    std::vector<Segment> segments_;
    AddressRange extent_;
    std::string libraryName_;
    bool namesEveryFunction_ = false;
    std::map<std::string, Address, std::less<>> named_;  // functions; a global name wins over a local one
    std::map<std::string, Address, std::less<>> variables_;
    std::vector<Function> functions_;
};

}  // namespace heapscape::recorder
