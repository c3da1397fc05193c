// Text as other systems save it: UTF-16 from a PowerShell redirection, CRLF, bare CR.
#include <iconv.h>

#include <cerrno>
#include <cstring>

#include "formats/error.h"
#include "formats/import/byte_source.h"

namespace heapscape::importing {
namespace {

class Utf16 : public ByteSource {
public:
    explicit Utf16(Input wide) : wide_(std::move(wide)), converter_(iconv_open("UTF-8", "UTF-16")) {
        if (reinterpret_cast<intptr_t>(converter_) == -1) {
            throw Error(wide_.name(), "it is UTF-16, which this system cannot convert", "save it as UTF-8");
        }
    }
    ~Utf16() override { iconv_close(converter_); }

    size_t read(char* into, size_t capacity) override {
        constexpr size_t kLongestCharacter = 4;
        size_t room = capacity;
        while (room == capacity) {
            const std::string_view wide = wide_.peek(kLongestCharacter);
            char* next = const_cast<char*>(wide.data());
            size_t left = wide.size();
            const bool invalid = iconv(converter_, &next, &left, &into, &room) == SIZE_MAX && errno == EILSEQ;
            if (invalid) throw Error(wide_.name(), "its UTF-16 text is damaged", "save it as UTF-8");
            if (left == wide.size()) break;
            wide_.skip(wide.size() - left);
        }
        return capacity - room;
    }
    bool wasCutOff() const override { return wide_.wasCutOff(); }

private:
    Input wide_;
    iconv_t converter_;
};

class UnixLineEnds : public ByteSource {
public:
    explicit UnixLineEnds(Input text) : text_(std::move(text)) {}

    size_t read(char* into, size_t capacity) override {
        if (afterReturn_ && text_.peek(1).starts_with('\n')) text_.skip(1);
        const std::string_view text = text_.peek(1).substr(0, capacity);
        text_.skip(text.size());
        afterReturn_ = text.ends_with('\r');
        if (text.find('\r') == std::string_view::npos) return text.copy(into, capacity);
        size_t count = 0;
        char previous = 0;
        for (const char letter : text) {
            if (letter != '\n' || previous != '\r') into[count++] = letter == '\r' ? '\n' : letter;
            previous = letter;
        }
        return count;
    }
    bool wasCutOff() const override { return text_.wasCutOff(); }

private:
    Input text_;
    bool afterReturn_ = false;
};

}  // namespace

Input plainText(Input input) {
    const std::string name = input.name();
    const std::string_view head = input.peek(3);
    if (head.starts_with("\xff\xfe") || head.starts_with("\xfe\xff")) {
        input = Input(name, std::make_unique<Utf16>(std::move(input)));
    } else if (head.starts_with("\xef\xbb\xbf")) {
        input.skip(3);
    }
    return {name, std::make_unique<UnixLineEnds>(std::move(input))};
}

}  // namespace heapscape::importing
