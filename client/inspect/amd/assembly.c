/* AMD assembly: the descriptors, their symbols and the metadata. Instructions are not read. */
#include <ctype.h>
#include <endian.h>
#include <stdio.h>
#include <stdlib.h>
#include <yaml.h>

#include "client/inspect/amd/metadata.h"
#include "client/inspect/input/text.h"
#include "proto/base/limits.h"

/* The assembler's integer expressions, with the functions that clang uses for register counts. */

#define MOST_EXPRESSION_DEPTH 1000 /* of brackets and references together */

/* A borrowed expression, and where it stands. */
struct expression {
    const char *text;
    size_t line;
};

/* The symbols of one file. All zeros but for the first two members is an empty set. */
struct scope {
    struct inspect_reader *reader;
    struct proto_gfx gfx;
    bool conditional; /* the file has macros or conditions, which are not followed */
    struct proto_buffer definitions;
    bool sorted;
};

struct definition {
    struct inspect_bytes name;
    struct expression expression;
    enum {
        PENDING,
        IN_PROGRESS,
        KNOWN,
    } state;
    int64_t value;
};

struct parser {
    struct scope *scope;
    const char *at;
    size_t line;
    unsigned depth;
};

/* After a failure, each of the functions that parse gives a value that means nothing. */
static int64_t parse_binary(struct parser *parser, int least_precedence);

static int fail(const struct parser *parser, const char *problem, struct inspect_bytes subject)
{
    return INSPECT_FAIL(parser->scope->reader, "line %zu: %s '%.*s'", parser->line, problem,
                        inspect_shown(subject), subject.data);
}

static bool take(struct parser *parser, char character)
{
    parser->at = inspect_skip_blanks(parser->at);
    if (*parser->at != character || inspect_failed(parser->scope->reader))
        return false;
    parser->at++;
    return true;
}

static int fail_syntax(const struct parser *parser)
{
    if (!*parser->at)
        return INSPECT_FAIL(parser->scope->reader, "line %zu: the expression is cut short",
                            parser->line);
    return fail(parser, "cannot read the expression at", inspect_string(parser->at));
}

struct binary {
    char token[3];
    int precedence; /* 0 for no operator */
    uint64_t result;
};

/*
 * The operator that starts the text, with its result for these operands. As in GNU as, "&" binds
 * tighter than "+", arithmetic wraps, and a true comparison is -1.
 */
static struct binary find_binary(const char *text, int64_t left, int64_t right)
{
    uint64_t one = left, other = right;
    bool divides = right != 0 && right != -1;
    const struct binary longer_first[] = {
        {"||", 1, left || right},
        {"&&", 2, left && right},
        {"==", 3, -(left == right)},
        {"!=", 3, -(left != right)},
        {"<>", 3, -(left != right)},
        {"<=", 3, -(left <= right)},
        {">=", 3, -(left >= right)},
        {"<<", 6, one << (other & 63)},
        {">>", 6, one >> (other & 63)},
        {"<", 3, -(left < right)},
        {">", 3, -(left > right)},
        {"+", 4, one + other},
        {"-", 4, one - other},
        {"|", 5, one | other},
        {"^", 5, one ^ other},
        {"&", 5, one & other},
        {"!", 5, one | ~other},
        {"*", 6, one * other},
        {"/", 6, divides ? (uint64_t)(left / right) : -one},
        {"%", 6, divides ? left % right : 0},
    };

    for (size_t i = 0; i < COUNT_OF(longer_first); i++)
        if (strncmp(text, longer_first[i].token, strlen(longer_first[i].token)) == 0)
            return longer_first[i];
    return (struct binary){0};
}

static int compare_definitions(const void *left, const void *right)
{
    const struct definition *one = left, *other = right;
    int order = inspect_compare(one->name, other->name);
    size_t line = one->expression.line, other_line = other->expression.line;

    return order ? order : (line > other_line) - (line < other_line);
}

/* The latest definition above the line, or else the first. *several tells if there are others. */
static struct definition *find_definition(struct scope *scope, struct inspect_bytes name,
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

/* An expression up to this character. */
static int64_t parse_until(struct parser *parser, char end)
{
    int64_t value = parse_binary(parser, 1);

    return take(parser, end) ? value : fail_syntax(parser);
}

static int64_t evaluate(struct scope *scope, struct expression expression, unsigned depth)
{
    return parse_until(&(struct parser){scope, expression.text, expression.line, depth}, '\0');
}

static int64_t look_up(struct parser *parser, struct inspect_bytes name)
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
        definition->value = evaluate(parser->scope, definition->expression, parser->depth);
        definition->state = KNOWN;
    }
    return definition->value;
}

static int64_t parse_call(struct parser *parser, struct inspect_bytes name)
{
    int64_t first[3] = {0}, least = INT64_MAX, greatest = INT64_MIN, bits = 0;
    size_t count = 0;

    do {
        int64_t value = parse_binary(parser, 1);

        if (count++ < 3)
            first[count - 1] = value;
        least = least_of(least, value);
        greatest = most_of(greatest, value);
        bits |= value;
    } while (take(parser, ','));
    bool two_counts = count == 2 && least >= 0 && greatest <= INT32_MAX;
    if (!take(parser, ')'))
        return fail_syntax(parser);
    if (inspect_is(name, "max"))
        return greatest;
    if (inspect_is(name, "min"))
        return least;
    if (inspect_is(name, "or"))
        return bits;
    if (inspect_is(name, "alignto") && two_counts && first[1] > 0)
        return inspect_round_up(first[0], first[1]);
    if (inspect_is(name, "totalnumvgprs") && two_counts)
        return proto_total_vgprs(parser->scope->gfx, first[1], first[0]);
    if (inspect_is(name, "extrasgprs") && count == 3)
        return proto_extra_sgprs(parser->scope->gfx, first[0], first[1], first[2]);
    return fail(parser, "unknown function, or bad arguments to", name);
}

static int64_t parse_atom(struct parser *parser)
{
    bool binary = parser->at[0] == '0' && (parser->at[1] == 'b' || parser->at[1] == 'B');
    struct inspect_bytes name;
    char *end;

    if (take(parser, '('))
        return parse_until(parser, ')');
    if (isdigit((unsigned char)*parser->at)) {
        uint64_t number = strtoull(parser->at + (binary ? 2 : 0), &end, binary ? 2 : 0);

        parser->at = end;
        return (int64_t)number;
    }
    parser->at = inspect_read_symbol(parser->at, &name);
    if (name.size == 0)
        return fail_syntax(parser);
    return take(parser, '(') ? parse_call(parser, name) : look_up(parser, name);
}

static int64_t parse_unary(struct parser *parser)
{
    char sign = *(parser->at = inspect_skip_blanks(parser->at));
    bool signed_operand = sign && strchr("+-~!", sign);

    if (parser->depth == MOST_EXPRESSION_DEPTH || inspect_failed(parser->scope->reader))
        return INSPECT_FAIL(parser->scope->reader,
                            "line %zu: an expression is nested deeper than the limit of %d",
                            parser->line, MOST_EXPRESSION_DEPTH);
    parser->depth++;
    parser->at += signed_operand;
    int64_t value = signed_operand ? parse_unary(parser) : parse_atom(parser);
    parser->depth--;
    return sign == '-'   ? (int64_t)-(uint64_t)value
           : sign == '~' ? ~value
           : sign == '!' ? !value
                         : value;
}

static int64_t parse_binary(struct parser *parser, int least_precedence)
{
    for (int64_t value = parse_unary(parser);;) {
        parser->at = inspect_skip_blanks(parser->at);
        struct binary binary = find_binary(parser->at, 0, 0);

        if (binary.precedence < least_precedence)
            return value;
        parser->at += strlen(binary.token);
        int64_t right = parse_binary(parser, binary.precedence + 1);
        if (right == 0 && strpbrk(binary.token, "/%"))
            return INSPECT_FAIL(parser->scope->reader, "line %zu: division by zero", parser->line);
        value = (int64_t)find_binary(binary.token, value, right).result;
    }
}

/* Gives a symbol's last value, or PROTO_UNSET if it is never defined. */
static int64_t evaluate_symbol(struct scope *scope, const char *symbol)
{
    struct inspect_bytes name = inspect_string(symbol);
    bool several;
    const struct definition *last = find_definition(scope, name, SIZE_MAX, &several);

    return last ? look_up(&(struct parser){scope, "", last->expression.line + 1, 0}, name)
                : PROTO_UNSET;
}

/* Directives and metadata */

enum field {
    NEXT_FREE_VGPR,
    NEXT_FREE_SGPR,
    ACCUM_OFFSET,
    LDS,
    SCRATCH,
    RESERVE_VCC,
    RESERVE_FLAT_SCRATCH,
    RESERVE_XNACK,
    WAVE32,
    WGP_MODE,
    DYNAMIC_STACK,
    FIELD_COUNT,
};

static const char *const field_names[] = {
    ".amdhsa_next_free_vgpr",
    ".amdhsa_next_free_sgpr",
    ".amdhsa_accum_offset",
    ".amdhsa_group_segment_fixed_size",
    ".amdhsa_private_segment_fixed_size",
    ".amdhsa_reserve_vcc",
    ".amdhsa_reserve_flat_scratch",
    ".amdhsa_reserve_xnack_mask",
    ".amdhsa_wavefront_size32",
    ".amdhsa_workgroup_processor_mode",
    ".amdhsa_uses_dynamic_stack",
};

/* From .amdhsa_kernel to .end_amdhsa_kernel. */
struct block {
    struct inspect_bytes symbol;
    size_t line; /* 0 outside a block */
    struct expression fields[FIELD_COUNT];
};

struct source {
    struct inspect_assembly *assembly;
    struct inspect_reader *reader;
    char *rest;
    size_t line;
    struct scope scope;
    struct block block;
    struct proto_buffer blocks;
};

bool inspect_is_assembly(const char *text)
{
    return inspect_find_directive(text, ".amdgcn_target") ||
           inspect_find_directive(text, ".amdhsa_kernel");
}

static void cut_comment(char *line)
{
    for (bool quoted = false; *line; line++) {
        quoted ^= *line == '"';
        if (!quoted && (*line == ';' || (*line == '/' && (line[1] == '/' || line[1] == '*')))) {
            *line = '\0';
            return;
        }
    }
}

/* Assembly holds as YAML the metadata that a code object holds as msgpack. */
#define ARRAY_32 '\xdd'
#define MAP_32 '\xdf'

/* A container is written with a 32-bit count, which is filled in at its end. */
struct converter {
    struct proto_buffer *packed;
    size_t depth;
    struct {
        size_t header;
        uint32_t values;
    } open[PROTO_MAX_DEPTH + 1]; /* the first stands for the document */
};

static void pack_scalar(struct proto_buffer *packed, const yaml_event_t *event)
{
    const char *text = (const char *)event->data.scalar.value;
    bool plain = event->data.scalar.plain_implicit;
    char *end;
    unsigned long long number = strtoull(text, &end, 0);

    if (plain && text[0] >= '0' && text[0] <= '9' && !*end) {
        msgpack_pack_uint64(PROTO_PACKER(packed), number);
    } else if (plain && (strcmp(text, "true") == 0 || strcmp(text, "false") == 0)) {
        msgpack_pack_int(PROTO_PACKER(packed), text[0] == 't');
    } else {
        msgpack_pack_str(PROTO_PACKER(packed), event->data.scalar.length);
        msgpack_pack_str_body(PROTO_PACKER(packed), text, event->data.scalar.length);
    }
}

static void close_container(struct converter *converter, bool map)
{
    uint32_t count = htobe32(converter->open[converter->depth].values / (map ? 2 : 1));

    if (converter->packed->state == PROTO_BUFFER_OK)
        memcpy(converter->packed->data + converter->open[converter->depth].header + 1, &count, 4);
    converter->depth--;
}

/* Returns what is wrong with the event, or NULL. */
static const char *convert_event(struct converter *converter, const yaml_event_t *event)
{
    switch (event->type) {
    case YAML_ALIAS_EVENT:
        return "aliases are not allowed";
    case YAML_SCALAR_EVENT:
        converter->open[converter->depth].values++;
        pack_scalar(converter->packed, event);
        return NULL;
    case YAML_SEQUENCE_START_EVENT:
    case YAML_MAPPING_START_EVENT:
        if (converter->depth == PROTO_MAX_DEPTH)
            return "nested deeper than the limit of 16";
        converter->open[converter->depth++].values++;
        converter->open[converter->depth].header = converter->packed->length;
        converter->open[converter->depth].values = 0;
        proto_buffer_append(converter->packed,
                            (char[5]){event->type == YAML_MAPPING_START_EVENT ? MAP_32 : ARRAY_32},
                            5);
        return NULL;
    case YAML_SEQUENCE_END_EVENT:
    case YAML_MAPPING_END_EVENT:
        close_container(converter, event->type == YAML_MAPPING_END_EVENT);
        return NULL;
    case YAML_STREAM_END_EVENT:
    case YAML_NO_EVENT:
        return "it is empty";
    default:
        return NULL;
    }
}

/* Appends the first document as one msgpack value. Errors count lines from `first_line`. */
static int yaml_to_msgpack(struct inspect_bytes yaml, size_t first_line,
                           struct proto_buffer *packed, struct proto_error *error)
{
    struct converter converter = {.packed = packed};
    const char *problem = NULL;
    yaml_parser_t parser;
    yaml_event_t event;
    size_t line = 0;

    if (!yaml_parser_initialize(&parser))
        return proto_no_memory(error);
    yaml_parser_set_input_string(&parser, (const unsigned char *)yaml.data, yaml.size);
    while (!problem && (converter.depth > 0 || converter.open[0].values == 0)) {
        if (!yaml_parser_parse(&parser, &event)) {
            problem = parser.problem ? parser.problem : "out of memory";
            line = parser.problem_mark.line;
            break;
        }
        problem = convert_event(&converter, &event);
        line = event.start_mark.line;
        yaml_event_delete(&event);
    }
    yaml_parser_delete(&parser);
    if (problem)
        return proto_fail(error, PROTO_INVALID, "line %zu: bad metadata: %s", first_line + line,
                          problem);
    return packed->state == PROTO_BUFFER_OK ? 0 : proto_no_memory(error);
}

static int read_metadata(struct source *source)
{
    struct inspect_assembly *assembly = source->assembly;
    char *yaml = source->rest;
    const char *end = yaml ? inspect_find_directive(yaml, ".end_amdgpu_metadata") : NULL;
    size_t first_line = source->line + 1;

    if (!end)
        return INSPECT_FAIL(source->reader, "truncated: the metadata at line %zu never ends",
                            source->line);
    if (assembly->packed_metadata.length)
        return INSPECT_FAIL(source->reader, "line %zu: a second block of metadata", source->line);
    struct inspect_bytes bytes = {yaml, end - yaml};
    while (bytes.size && yaml[bytes.size - 1] != '\n')
        bytes.size--;
    /* LLVM takes tabs and comments here, and YAML does not. */
    bool comment = false;
    for (size_t i = 0; i < bytes.size; i++) {
        comment = yaml[i] != '\n' && (comment || yaml[i] == ';' || strncmp(yaml + i, "//", 2) == 0);
        if (comment || yaml[i] == '\t')
            yaml[i] = ' ';
        source->line += yaml[i] == '\n';
    }
    source->rest += bytes.size;
    struct proto_buffer *packed = &assembly->packed_metadata;
    if (yaml_to_msgpack(bytes, first_line, packed, &source->reader->error) < 0)
        return -1;
    return inspect_amd_add_metadata(&assembly->module,
                                    (struct inspect_bytes){packed->data, packed->length});
}

/* Whether the next line starts as no statement does, but as the rest of a wrapped operand would. */
static bool operand_goes_on(const struct source *source)
{
    if (!source->rest)
        return true;
    const char *next = inspect_skip_blanks(source->rest);
    struct inspect_bytes word = inspect_symbol_at(next);
    if (source->block.line && word.size)
        return !INSPECT_STARTS(word, ".amdhsa_") && !INSPECT_STARTS(word, ".end_");
    if (word.size)
        return isdigit((unsigned char)*next) && next[word.size] != ':';
    return *next &&
           (strchr("+-*%|&^<>(),", *next) || (*next == '/' && next[1] != '/' && next[1] != '*'));
}

static int fail_line(const struct source *source)
{
    return INSPECT_FAIL(source->reader, "line %zu is cut short or wrapped", source->line);
}

/* All definitions come before any evaluation, as a symbol may be used above its definition. */
static int define(struct source *source, struct inspect_bytes name, const char *value)
{
    struct definition definition = {.name = name, .expression = {value, source->line}};

    if (operand_goes_on(source))
        return fail_line(source);
    return inspect_append(source->reader, &source->scope.definitions, &definition,
                          sizeof definition);
}

static int read_target(struct source *source, struct inspect_bytes id)
{
    char *target = source->assembly->module.target;

    inspect_target_of_id(target, id);
    if (!proto_parse_gfx(target).generation)
        return INSPECT_FAIL(source->reader, "the assembly has no valid .amdgcn_target");
    return 0;
}

static int read_block_line(struct source *source, struct inspect_bytes word, const char *operand)
{
    struct block *block = &source->block;

    for (size_t i = 0; i < FIELD_COUNT; i++)
        if (inspect_is(word, field_names[i]))
            block->fields[i] = (struct expression){operand, source->line};
    if (!inspect_is(word, ".end_amdhsa_kernel"))
        return INSPECT_STARTS(word, ".") && operand_goes_on(source) ? fail_line(source) : 0;
    int result = inspect_append(source->reader, &source->blocks, block, sizeof *block);
    block->line = 0;
    return result;
}

static int read_line(struct source *source, char *line)
{
    struct inspect_bytes word, name;

    cut_comment(line);
    const char *operand = inspect_skip_blanks(inspect_read_symbol(line, &word));
    const char *after_name = inspect_skip_blanks(inspect_read_symbol(operand, &name));
    if (source->block.line)
        return read_block_line(source, word, operand);
    if (word.size && operand[0] == '=' && operand[1] != '=')
        return define(source, word, operand + 1);
    if ((inspect_is(word, ".set") || inspect_is(word, ".equ")) && *after_name == ',')
        return define(source, name, after_name + 1);
    if (inspect_is(word, ".amdgpu_metadata"))
        return read_metadata(source);
    if (inspect_is(word, ".amdhsa_kernel"))
        source->block = (struct block){.symbol = name, .line = source->line};
    else if (inspect_is(word, ".amdgcn_target"))
        return read_target(source, name);
    else if (INSPECT_STARTS(word, ".if") || INSPECT_STARTS(word, ".irp") ||
             inspect_is(word, ".macro") || inspect_is(word, ".rept"))
        source->scope.conditional = true;
    return 0;
}

/* A file for several targets is one file after another, each starting with its target. */
static void read_lines(struct source *source)
{
    static const char directive[] = ".amdgcn_target";

    while (source->rest && !inspect_failed(source->reader)) {
        if (source->assembly->module.target[0] &&
            strncmp(inspect_skip_blanks(source->rest), directive, sizeof directive - 1) == 0)
            break;
        source->line++;
        read_line(source, inspect_next_line(&source->rest));
    }
    if (source->block.line)
        INSPECT_FAIL(source->reader, "truncated: the descriptor at line %zu never ends",
                     source->block.line);
}

static int evaluate_fields(struct source *source, const struct block *block, int64_t *values)
{
    for (size_t i = 0; i < FIELD_COUNT; i++) {
        values[i] = PROTO_UNSET;
        if (!block->fields[i].text && i > NEXT_FREE_SGPR)
            continue;
        if (!block->fields[i].text)
            return INSPECT_FAIL(source->reader, "line %zu: the descriptor lacks %s", block->line,
                                field_names[i]);
        values[i] = evaluate(&source->scope, block->fields[i], 0);
        if (values[i] < 0 || values[i] > INT32_MAX)
            return INSPECT_FAIL(source->reader, "line %zu: %s is out of range",
                                block->fields[i].line, field_names[i]);
    }
    return 0;
}

/* clang sets this symbol for a call through a pointer, or to a function of another file. */
static int64_t find_indirect_calls(struct source *source, struct inspect_bytes symbol)
{
    SCOPED_FREE char *name = NULL;

    if (asprintf(&name, "%.*s.has_indirect_call", (int)symbol.size, symbol.data) < 0)
        return proto_no_memory(&source->reader->error);
    return evaluate_symbol(&source->scope, name);
}

/* Without a target, the directives show the family. This member of it needs the most. */
static struct proto_gfx heaviest_processor(const struct source *source)
{
    ARRAY_EACH (const struct block, block, source->blocks)
        if (block->fields[WAVE32].text || block->fields[WGP_MODE].text)
            return proto_parse_gfx("gfx1100");
    return proto_parse_gfx("gfx942");
}

static void evaluate_block(struct source *source, const struct block *block)
{
    struct proto_gfx gfx = source->scope.gfx;
    int64_t values[FIELD_COUNT] = {0};

    if (evaluate_fields(source, block, values) < 0)
        return;
    struct inspect_descriptor descriptor = {
        .vgprs = values[NEXT_FREE_VGPR],
        .extra_sgprs =
            proto_extra_sgprs(gfx, values[RESERVE_VCC] != 0, values[RESERVE_FLAT_SCRATCH] != 0,
                              proto_or(values[RESERVE_XNACK], gfx.xnack)),
        .accum_offset = values[ACCUM_OFFSET],
        .lds = proto_or(values[LDS], 0),
        .scratch = proto_or(values[SCRATCH], 0),
        .wave = !gfx.wgp || values[WAVE32] == 0 ? 64
                : proto_given(values[WAVE32])   ? 32
                                                : PROTO_UNSET,
        .cu_mode = gfx.wgp && values[WGP_MODE] == 0,
        .dynamic_stack = values[DYNAMIC_STACK] > 0,
        .self_contained =
            find_indirect_calls(source, block->symbol) == 0 && values[DYNAMIC_STACK] <= 0,
    };
    if (!source->assembly->module.target[0] && !proto_given(values[WAVE32]))
        descriptor.wave = PROTO_UNSET;
    descriptor.sgprs = values[NEXT_FREE_SGPR] + descriptor.extra_sgprs;
    inspect_amd_describe(&source->assembly->module, block->symbol, &descriptor);
}

int inspect_read_assembly(struct inspect_assembly *assembly, char **text, size_t *line)
{
    struct inspect_reader *reader = assembly->module.reader;
    struct source source = {.assembly = assembly,
                            .reader = reader,
                            .rest = *text,
                            .line = *line,
                            .scope.reader = reader};
    struct scope *scope = &source.scope;

    read_lines(&source);
    scope->gfx = assembly->module.target[0] ? proto_parse_gfx(assembly->module.target)
                                            : heaviest_processor(&source);
    ARRAY_EACH (const struct block, block, source.blocks)
        evaluate_block(&source, block);
    assembly->max_vgprs = evaluate_symbol(scope, "amdgpu.max_num_vgpr");
    assembly->max_agprs = evaluate_symbol(scope, "amdgpu.max_num_agpr");
    assembly->max_sgprs = evaluate_symbol(scope, "amdgpu.max_num_sgpr");
    inspect_amd_check(&assembly->module);
    *text = source.rest;
    *line = source.line;
    proto_buffer_free(&source.scope.definitions);
    proto_buffer_free(&source.blocks);
    return inspect_failed(reader) ? -1 : 0;
}

void inspect_assembly_free(struct inspect_assembly *assembly)
{
    inspect_amd_module_free(&assembly->module);
    proto_buffer_free(&assembly->packed_metadata);
}

int inspect_scan_assembly(const struct inspect_scan *scan, char *text)
{
    inspect_begin_group(scan);
    for (size_t line = 0; text;) {
        SCOPED(inspect_assembly_free)
        struct inspect_assembly assembly = {.module.reader = scan->reader};
        struct inspect_image *image;

        if (inspect_read_assembly(&assembly, &text, &line) < 0 ||
            !(image = inspect_add_image(scan, INSPECT_ASSEMBLY, (struct inspect_packed){0})))
            return -1;
        memcpy(image->target, assembly.module.target, sizeof image->target);
        inspect_amd_publish(&assembly.module);
        inspect_finish_image(scan->reader, image);
    }
    return 0;
}
