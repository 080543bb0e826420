#include "client/inspect/recordings/name_keys.h"

#include "client/inspect/input/text.h"
#include "proto/base/hash.h"

#define DIGITS "0123456789"

static uint64_t hash_without_spaces(const char *text)
{
    uint64_t hash = HASH_START;

    for (size_t length; *text; text += length + strspn(text + length, " ")) {
        length = strcspn(text, " ");
        hash = hash_bytes(hash, text, length);
    }
    return hash;
}

static const char *past_parentheses(const char *text)
{
    size_t depth = 0;

    do {
        depth += *text == '(';
        depth -= *text == ')';
    } while (*++text && depth);
    return text;
}

/* "4ul" and "(unsigned long)4" are one number, and so are "true" and "(bool)1". */
static uint64_t hash_word(uint64_t hash, struct inspect_bytes word)
{
    if (strncmp(word.data + word.size, "::", 2) == 0 || inspect_is(word, "const") ||
        inspect_is(word, "void"))
        return hash;
    if (inspect_is(word, "true") || inspect_is(word, "false"))
        word = inspect_string(word.data[0] == 't' ? "1" : "0");
    if (strspn(word.data, DIGITS))
        word.size = strspn(word.data, DIGITS);
    return hash_text(hash_bytes(hash, word.data, word.size), "");
}

/* A lambda is "{lambda(int)#2}", or "[lambda(int) (instance 2)]". */
static uint64_t hash_words(struct inspect_bytes brief)
{
    static const char unnamed[] = "<unnamed>", instance[] = "(instance ";
    uint64_t hash = HASH_START;

    for (const char *at = brief.data; at < brief.data + brief.size;) {
        struct inspect_bytes word = inspect_symbol_at(at);

        if (word.size) {
            hash = hash_word(hash, word);
            at += word.size;
        } else if (strncmp(at, unnamed, sizeof unnamed - 1) == 0) {
            at += sizeof unnamed - 1;
        } else if (strncmp(at, instance, sizeof instance - 1) == 0) {
            at += sizeof instance - 1;
        } else if (*at == '(') {
            at = past_parentheses(at);
        } else {
            hash = strchr("<>,*-", *at) ? hash_bytes(hash, at, 1) : hash;
            at++;
        }
    }
    return hash;
}

uint64_t inspect_hash_name(const struct inspect_name *name, enum inspect_name_key key)
{
    return key == INSPECT_BY_SYMBOL      ? hash_text(HASH_START, name->symbol)
           : key == INSPECT_BY_DEMANGLED ? hash_without_spaces(name->demangled)
                                         : hash_words(name->brief);
}
