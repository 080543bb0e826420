#include "client/cli/probe/measurements.h"

#include "client/cli/print/phrases.h"

void measurements_begin(struct table *table, const char *heading)
{
    table_begin(
        table,
        phrase_format("%s|>threads|>regs|>SGPRs|>smem|>barriers|>cluster|>beside|>model|>driver|>"
                      "counted|>SMs|cooperative|one more|result|conditions",
                      heading)
            .text);
}

static struct phrase conditions(const struct proto_measurement *measurement)
{
    static const char *const loads[] = {"", "", ", GPU busy", ", load unknown"};
    static const char *const setups[] = {"", ", the function's carve-out of 0",
                                         ", the launch's carve-out of 0", ", L1 preferred",
                                         ", in a green context"};
    struct phrase list =
        phrase_format("%s%s%s%s%s", setups[measurement->setup], loads[measurement->load],
                      measurement->forced ? ", forced" : "",
                      measurement->retired ? ", retired, taken under " : "",
                      measurement->retired ? measurement->driver_version : "");

    return list.text[0] ? phrase_format("%s", list.text + strlen(", ")) : list;
}

void measurements_add(struct table *table, const char *label,
                      const struct proto_measurement *measurement)
{
    const struct proto_kernel *kernel = &measurement->kernel;
    bool completed = measurement->cooperative == PROTO_COOPERATIVE_COMPLETED;

    table_text(table, label);
    table_number(table, kernel->threads);
    table_number(table, kernel->regs);
    table_number(table, kernel->sgprs);
    table_text(table,
               phrase_bytes(proto_or(kernel->smem, 0) + proto_or(kernel->static_smem, 0)).text);
    table_number(table, kernel->barriers > 1 ? kernel->barriers : PROTO_UNSET);
    table_number(table, kernel->cluster > 1 ? kernel->cluster
                        : kernel->clustered ? 1
                                            : PROTO_UNSET);
    table_number(table, measurement->beside);
    table_range(table, measurement->model, measurement->model_max);
    table_number(table, measurement->driver);
    table_number(table, measurement->count);
    table_number(table, measurement->sms_reached);
    if (measurement->cooperative && measurement->cooperative_blocks != measurement->count)
        table_cell(table, completed ? STYLE_PLAIN : STYLE_BAD, "%s at %lld",
                   proto_cooperative_names[measurement->cooperative],
                   (long long)measurement->cooperative_blocks);
    else
        table_cell(table, completed ? STYLE_PLAIN : STYLE_BAD, "%s",
                   proto_cooperative_names[measurement->cooperative]);
    table_text(table, proto_cooperative_names[measurement->one_more]);
    table_cell(table, measurement->agrees ? STYLE_GOOD : STYLE_BAD, "%s",
               measurement->agrees ? "agrees" : "DISAGREES");
    table_cell(table, STYLE_DIM, "%s", conditions(measurement).text);
}
