#include "common/record/lifted_rows.hpp"

namespace jobmeter::record {
namespace {

class RowReader {
public:
    RowReader(std::string_view text, size_t at) : text_(text), at_(at) {}

    size_t position() const { return at_; }

    bool take(char wanted) {
        while (next() == ' ' || next() == '\n') ++at_;
        return take_at_once(wanted);
    }

    bool read_rows(std::vector<Count>& cells) {
        if (!take('[')) return false;
        if (take(']')) return true;
        do {
            const size_t length_at = cells.size();
            cells.push_back(0);
            if (!take('[')) return false;
            do {
                if (!read_count(cells)) return false;
            } while (take(','));
            cells[length_at] = cells.size() - length_at - 1;
            if (!take(']')) return false;
        } while (take(','));
        return take(']');
    }

private:
    char next() const { return at_ < text_.size() ? text_[at_] : '\0'; }

    bool take_at_once(char wanted) {
        if (next() != wanted) return false;
        ++at_;
        return true;
    }

    bool read_count(std::vector<Count>& cells) {
        constexpr size_t most_digits = 19;  // which always fit 64 bits
        const bool quoted = take('"');
        uint64_t count = 0;
        size_t end = at_;
        for (; end < text_.size() && text_[end] >= '0' && text_[end] <= '9'; ++end)
            count = 10 * count + (text_[end] - '0');
        const size_t digits = end - at_;
        if (digits == 0 || digits > most_digits || (digits > 1 && text_[at_] == '0')) return false;
        at_ = end;
        cells.push_back(count);
        return !quoted || take_at_once('"');
    }

    std::string_view text_;
    size_t at_;
};

}  // namespace

std::optional<LiftedRows> lift_rows(std::string_view record) {
    constexpr ptrdiff_t depth_of_a_rank = 3;
    LiftedRows lifted;
    std::vector<Count> cells;
    ptrdiff_t depth = 0;
    size_t copied = 0;
    for (size_t at = 0; at < record.size(); ++at) {
        const char character = record[at];
        depth += (character == '[' || character == '{') - (character == ']' || character == '}');
        if (character != '"') continue;
        const size_t start = ++at;
        for (; at < record.size() && record[at] != '"'; ++at) at += record[at] == '\\';
        RowReader reader{record, at + 1};
        if (depth != depth_of_a_rank || record.substr(start, at - start) != "regions" || !reader.take(':')) continue;
        lifted.rest.append(record.substr(copied, reader.position() - copied))
            .append(std::to_string(lifted.of_ranks.size()) + ' ');
        cells.clear();
        if (!reader.read_rows(cells)) return std::nullopt;
        lifted.of_ranks.push_back(cells);
        copied = reader.position();
        at = copied - 1;
    }
    lifted.rest.append(record.substr(copied));
    return lifted;
}

}  // namespace jobmeter::record
