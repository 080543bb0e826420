#include "client/inspect/amd/expression.h"

#include <ctype.h>
#include <stdlib.h>

#include "client/inspect/input/text.h"

struct definition {
    struct inspect_bytes name;
    struct inspect_expression expression;
    enum {
        PENDING,
        IN_PROGRESS,
        KNOWN,
    } state;
    int64_t value;
};

struct parser {
    struct inspect_scope *scope;
    const char *at;
    size_t line;
    unsigned depth;
};

enum operation {
    LOGICAL_OR,
    LOGICAL_AND,
    EQUAL,
    UNEQUAL,
    AT_MOST,
    AT_LEAST,
    LESS,
    GREATER,
    ADD,
    SUBTRACT,
    OR,
    XOR,
    AND,
    OR_NOT,
    MULTIPLY,
    DIVIDE,
    REMAINDER,
    SHIFT_LEFT,
    SHIFT_RIGHT,
};

/* Longer tokens first. The precedence is that of GNU as: "&" binds tighter than "+". */
static const struct binary {
    char token[3];
    int precedence;
    enum operation operation;
} binaries[] = {
    {"||", 1, LOGICAL_OR},  {"&&", 2, LOGICAL_AND}, {"==", 3, EQUAL},    {"!=", 3, UNEQUAL},
    {"<>", 3, UNEQUAL},     {"<=", 3, AT_MOST},     {">=", 3, AT_LEAST}, {"<<", 6, SHIFT_LEFT},
    {">>", 6, SHIFT_RIGHT}, {"<", 3, LESS},         {">", 3, GREATER},   {"+", 4, ADD},
    {"-", 4, SUBTRACT},     {"|", 5, OR},           {"^", 5, XOR},       {"&", 5, AND},
    {"!", 5, OR_NOT},       {"*", 6, MULTIPLY},     {"/", 6, DIVIDE},    {"%", 6, REMAINDER},
};

static int parse_binary(struct parser *parser, int least_precedence, int64_t *value);

static int fail(const struct parser *parser, const char *problem, struct inspect_bytes subject)
{
    return INSPECT_FAIL(parser->scope->reader, "line %zu: %s '%.*s'", parser->line, problem,
                        inspect_shown(subject), subject.data);
}

static int fail_syntax(const struct parser *parser)
{
    if (!*parser->at)
        return INSPECT_FAIL(parser->scope->reader, "line %zu: the expression is cut short",
                            parser->line);
    return fail(parser, "cannot read the expression at", inspect_string(parser->at));
}

static bool take(struct parser *parser, char character)
{
    parser->at = inspect_skip_blanks(parser->at);
    if (*parser->at != character)
        return false;
    parser->at++;
    return true;
}

/* Arithmetic wraps, and a true comparison is -1. The divisor is not 0. */
static int64_t operate(enum operation operation, int64_t left, int64_t right)
{
    uint64_t one = left, other = right;
    bool divides = right != 0 && right != -1;
    const uint64_t results[] = {
        [LOGICAL_OR] = left || right,
        [LOGICAL_AND] = left && right,
        [EQUAL] = -(left == right),
        [UNEQUAL] = -(left != right),
        [AT_MOST] = -(left <= right),
        [AT_LEAST] = -(left >= right),
        [LESS] = -(left < right),
        [GREATER] = -(left > right),
        [ADD] = one + other,
        [SUBTRACT] = one - other,
        [OR] = one | other,
        [XOR] = one ^ other,
        [AND] = one & other,
        [OR_NOT] = one | ~other,
        [MULTIPLY] = one * other,
        [DIVIDE] = divides ? (uint64_t)(left / right) : -one,
        [REMAINDER] = divides ? left % right : 0,
        [SHIFT_LEFT] = one << (other & 63),
        [SHIFT_RIGHT] = one >> (other & 63),
    };

    return (int64_t)results[operation];
}

static int compare_definitions(const void *left, const void *right)
{
    const struct definition *one = left, *other = right;
    int order = inspect_compare(one->name, other->name);
    size_t line = one->expression.line, other_line = other->expression.line;

    return order ? order : (line > other_line) - (line < other_line);
}

/* The latest definition above the line, or else the first. *several tells if there are others. */
static struct definition *find_definition(struct inspect_scope *scope, struct inspect_bytes name,
                                          size_t line, bool *several)
{
    struct definition *all = ARRAY_ITEMS(struct definition, scope->definitions);
    struct definition wanted = {.name = name, .expression.line = line};
    size_t count = ARRAY_COUNT(struct definition, scope->definitions), at = 0;

    if (count && !scope->sorted)
        qsort(all, count, sizeof *all, compare_definitions);
    scope->sorted = true;
    for (size_t end = count; at < end;) {
        size_t middle = at + (end - at) / 2;
        if (compare_definitions(&all[middle], &wanted) < 0)
            at = middle + 1;
        else
            end = middle;
    }
    if (at > 0 && inspect_equal(all[at - 1].name, name))
        at--;
    if (at == count || !inspect_equal(all[at].name, name))
        return NULL;
    *several = (at > 0 && inspect_equal(all[at - 1].name, name)) ||
               (at + 1 < count && inspect_equal(all[at + 1].name, name));
    return &all[at];
}

static int parse_whole(struct inspect_scope *scope, struct inspect_expression expression,
                       unsigned depth, int64_t *value)
{
    struct parser parser = {scope, expression.text, expression.line, depth};

    if (parse_binary(&parser, 1, value) < 0)
        return -1;
    return take(&parser, '\0') ? 0 : fail_syntax(&parser);
}

static int look_up(struct parser *parser, struct inspect_bytes name, int64_t *value)
{
    bool several;
    struct definition *definition = find_definition(parser->scope, name, parser->line, &several);

    if (!definition)
        return fail(parser, "this file does not define", name);
    if (several && parser->scope->conditional)
        return fail(parser, "assemble the file first: macros or conditions decide", name);
    if (definition->state == IN_PROGRESS)
        return fail(parser, "a cycle of definitions goes through", name);
    if (definition->state == PENDING) {
        definition->state = IN_PROGRESS;
        if (parse_whole(parser->scope, definition->expression, parser->depth, &definition->value) <
            0)
            return -1;
        definition->state = KNOWN;
    }
    *value = definition->value;
    return 0;
}

struct arguments {
    size_t count;
    int64_t first[3];
    int64_t least, greatest, bits; /* over all of them */
};

static int parse_arguments(struct parser *parser, struct arguments *arguments)
{
    *arguments = (struct arguments){.least = INT64_MAX, .greatest = INT64_MIN};
    do {
        int64_t value;
        if (parse_binary(parser, 1, &value) < 0)
            return -1;
        if (arguments->count < 3)
            arguments->first[arguments->count] = value;
        arguments->count++;
        arguments->least = value < arguments->least ? value : arguments->least;
        arguments->greatest = inspect_max(arguments->greatest, value);
        arguments->bits |= value;
    } while (take(parser, ','));
    return take(parser, ')') ? 0 : fail_syntax(parser);
}

static int parse_call(struct parser *parser, struct inspect_bytes name, int64_t *value)
{
    struct arguments given;

    if (parse_arguments(parser, &given) < 0)
        return -1;
    const int64_t *first = given.first;
    bool two_counts = given.count == 2 && given.least >= 0 && given.greatest <= INT32_MAX;
    if (inspect_is(name, "max"))
        *value = given.greatest;
    else if (inspect_is(name, "min"))
        *value = given.least;
    else if (inspect_is(name, "or"))
        *value = given.bits;
    else if (inspect_is(name, "alignto") && two_counts && first[1] > 0)
        *value = inspect_round_up(first[0], first[1]);
    else if (inspect_is(name, "totalnumvgprs") && two_counts)
        *value = proto_total_vgprs(parser->scope->gfx, first[1], first[0]);
    else if (inspect_is(name, "extrasgprs") && given.count == 3)
        *value = proto_extra_sgprs(parser->scope->gfx, first[0], first[1], first[2]);
    else
        return fail(parser, "unknown function, or bad arguments to", name);
    return 0;
}

static int parse_number(struct parser *parser, int64_t *value)
{
    bool binary = parser->at[0] == '0' && (parser->at[1] == 'b' || parser->at[1] == 'B');
    char *end;

    *value = (int64_t)strtoull(parser->at + (binary ? 2 : 0), &end, binary ? 2 : 0);
    parser->at = end;
    return 0;
}

static int parse_atom(struct parser *parser, int64_t *value)
{
    struct inspect_bytes name;

    if (take(parser, '(')) {
        if (parse_binary(parser, 1, value) < 0)
            return -1;
        return take(parser, ')') ? 0 : fail_syntax(parser);
    }
    if (isdigit((unsigned char)*parser->at))
        return parse_number(parser, value);
    parser->at = inspect_read_symbol(parser->at, &name);
    if (name.size == 0)
        return fail_syntax(parser);
    return take(parser, '(') ? parse_call(parser, name, value) : look_up(parser, name, value);
}

static int parse_unary(struct parser *parser, int64_t *value)
{
    char sign = *(parser->at = inspect_skip_blanks(parser->at));
    bool signed_operand = sign && strchr("+-~!", sign);

    *value = 0;
    if (parser->depth == INSPECT_MAX_EXPRESSION_DEPTH)
        return INSPECT_FAIL(parser->scope->reader,
                            "line %zu: an expression is nested deeper than the limit of %d",
                            parser->line, INSPECT_MAX_EXPRESSION_DEPTH);
    parser->depth++;
    parser->at += signed_operand;
    int result = signed_operand ? parse_unary(parser, value) : parse_atom(parser, value);
    parser->depth--;
    if (sign == '-')
        *value = (int64_t)-(uint64_t)*value;
    else if (sign == '~' || sign == '!')
        *value = sign == '~' ? ~*value : !*value;
    return result;
}

static const struct binary *peek_binary(struct parser *parser)
{
    parser->at = inspect_skip_blanks(parser->at);
    for (size_t i = 0; i < sizeof binaries / sizeof binaries[0]; i++)
        if (strncmp(parser->at, binaries[i].token, strlen(binaries[i].token)) == 0)
            return &binaries[i];
    return NULL;
}

static int parse_binary(struct parser *parser, int least_precedence, int64_t *value)
{
    const struct binary *binary;
    int64_t right;

    if (parse_unary(parser, value) < 0)
        return -1;
    while ((binary = peek_binary(parser)) && binary->precedence >= least_precedence) {
        parser->at += strlen(binary->token);
        if (parse_binary(parser, binary->precedence + 1, &right) < 0)
            return -1;
        if (right == 0 && (binary->operation == DIVIDE || binary->operation == REMAINDER))
            return INSPECT_FAIL(parser->scope->reader, "line %zu: division by zero", parser->line);
        *value = operate(binary->operation, *value, right);
    }
    return 0;
}

int inspect_define(struct inspect_scope *scope, struct inspect_bytes name,
                   struct inspect_expression expression)
{
    struct definition definition = {.name = name, .expression = expression};

    return inspect_append(scope->reader, &scope->definitions, &definition, sizeof definition);
}

int inspect_evaluate(struct inspect_scope *scope, struct inspect_expression expression,
                     int64_t *value)
{
    return parse_whole(scope, expression, 0, value);
}

int inspect_evaluate_symbol(struct inspect_scope *scope, struct inspect_bytes name, int64_t *value)
{
    bool several;
    const struct definition *last = find_definition(scope, name, SIZE_MAX, &several);

    *value = PROTO_UNSET;
    if (!last)
        return 0;
    return look_up(&(struct parser){scope, "", last->expression.line + 1, 0}, name, value);
}

void inspect_scope_free(struct inspect_scope *scope)
{
    proto_buffer_free(&scope->definitions);
}
