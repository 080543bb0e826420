/* The SMs that the caller may use. */
#include "daemon/model/capacity.h"

#include <ctype.h>
#include <stdlib.h>

#define FEWEST_CUS_PER_XCD 20
#define MASK_BITS 2048

struct mask {
    bool bits[MASK_BITS];
};

static void restrict_to(struct model_share *share, int sure, int most)
{
    share->sure = (int)least_of(share->sure, most_of(sure, 0));
    share->most = (int)least_of(share->most, most);
}

/* MPS grants whole TPCs, and does not say which way it rounds. */
static int fewest_under_mps(const struct model_share *share, double percent)
{
    return round_down((int)(share->total * percent / 100), MODEL_SMS_PER_TPC);
}

static void apply_mps(struct model_share *share, int percent, struct proto_notes *notes)
{
    int sure = fewest_under_mps(share, percent);
    int most =
        (int)least_of(round_up(divide_up(share->total_most * percent, 100), MODEL_SMS_PER_TPC),
                      share->total_most);

    restrict_to(share, sure, most);
    share->ungrouped = true;
    if (sure == most)
        proto_notef(notes, "MPS at %d%% leaves %d of %d SMs", percent, sure, share->total);
    else
        proto_notef(notes, "MPS at %d%% leaves %d to %d of %d SMs, as MPS rounds", percent, sure,
                    most, share->total);
}

/* They take effect only if the job runs under MPS, so they leave `most` alone. */
static int apply_mps_variables(const struct proto_query *query, struct model_share *share,
                               struct proto_notes *notes, struct proto_error *error)
{
    static const char name[] = "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE";
    const char *text = query->environment.mps_percent;
    char *end;

    if (query->environment.mps_sm_partition[0] && !proto_given(query->sms)) {
        share->sure = 0;
        proto_note(notes, "CUDA_MPS_SM_PARTITION is set, and the size of that partition is not "
                          "known: give `sms`");
    }
    if (!*text)
        return 0;
    double percent = strtod(text, &end);
    if (end == text || end[strspn(end, " %")] || !(percent > 0 && percent <= 100))
        return proto_fail(error, PROTO_INVALID, "%s must be above 0 and at most 100, not '%s'",
                          name, text);
    int sure = fewest_under_mps(share, percent);
    share->ungrouped |= percent < 100;
    if (percent == 100 || sure >= share->sure)
        return 0;
    share->sure = sure;
    proto_notef(notes,
                "%s=%g leaves %d of %d SMs if the job runs under MPS, and all of them if not; "
                "`mps_percent` says that it does",
                name, percent, sure, share->total);
    return 0;
}

static bool has_hex_prefix(const char *text)
{
    return text[0] == '0' && tolower((unsigned char)text[1]) == 'x';
}

static bool read_hex_mask(const char *text, struct mask *mask)
{
    text += has_hex_prefix(text) ? 2 : 0;
    size_t digits = strlen(text);

    if (digits == 0 || digits * 4 > MASK_BITS || strspn(text, "0123456789abcdefABCDEF") != digits)
        return false;
    for (size_t i = 0; i < digits; i++) {
        long digit = strtol((char[]){text[digits - 1 - i], '\0'}, NULL, 16);

        for (size_t bit = 0; bit < 4; bit++)
            mask->bits[i * 4 + bit] = digit >> bit & 1;
    }
    return true;
}

/* 0-15,32-47 */
static bool read_list_mask(const char *text, struct mask *mask)
{
    for (char *end;; text = end + 1) {
        if (!isdigit((unsigned char)*text))
            return false;
        long first = strtol(text, &end, 10), last = first;
        if (*end == '-' && isdigit((unsigned char)end[1]))
            last = strtol(end + 1, &end, 10);
        if (last < first)
            return false;
        for (long bit = first; bit <= last && bit < MASK_BITS; bit++)
            mask->bits[bit] = true;
        if (*end != ',')
            return *end == '\0';
    }
}

/* Which die a bit stands for is not documented, so every masked SM may lie on the same one. */
static void apply_mask(const struct model_gpu *gpu, const struct mask *mask, int bits_per_sm,
                       const char *source, struct model_share *share, struct proto_notes *notes)
{
    int whole = 0, touched = 0, dies = share->dies;

    for (int sm = 0; sm < share->total && (sm + 1) * bits_per_sm <= MASK_BITS; sm++) {
        const bool *bits = &mask->bits[(size_t)sm * bits_per_sm];

        whole += bits[0] && bits[bits_per_sm - 1];
        touched += bits[0] || bits[bits_per_sm - 1];
    }
    if (whole == share->total)
        return;
    restrict_to(share, dies * (share->total / dies - (share->total - whole)), touched);
    proto_notef(notes, "%s leaves %d of %d %ss%s", source, touched, share->total,
                gpu->arch->wgp ? "WGP" : "CU",
                dies > 1 ? "; blocks are dealt to the XCDs in turn, and how the mask is balanced "
                           "across them is not known"
                         : "");
}

static int apply_mask_variables(const struct model_gpu *gpu, const struct proto_query *query,
                                struct model_share *share, struct proto_notes *notes,
                                struct proto_error *error)
{
    const char *roc = query->environment.roc_cu_mask, *hsa = query->environment.hsa_cu_mask;
    const char *wgp_mode = query->environment.wgp_mode;
    /* HIP's mask has a bit for each WGP, unless that mode is off. */
    bool counts_cus =
        gpu->arch->wgp && *wgp_mode && strcmp(wgp_mode, "1") != 0 && strcmp(wgp_mode, "true") != 0;
    struct mask roc_mask = {0}, hsa_mask = {0};

    if (*roc && !read_hex_mask(roc, &roc_mask))
        return proto_fail(error, PROTO_INVALID, "ROC_GLOBAL_CU_MASK is not hexadecimal: '%s'", roc);
    if (*hsa && !(has_hex_prefix(hsa) ? read_hex_mask : read_list_mask)(hsa, &hsa_mask))
        return proto_fail(error, PROTO_INVALID,
                          "HSA_CU_MASK needs a list such as 0-15,32 or a 0x mask, not '%s'", hsa);
    share->corrects_cooperative = strcmp(query->environment.coop_cu_count, "1") == 0;
    int before = share->most, sure_before = share->sure;
    if (*roc)
        apply_mask(gpu, &roc_mask, counts_cus ? 2 : 1, "ROC_GLOBAL_CU_MASK", share, notes);
    bool both = *hsa && (share->most < before || share->sure < sure_before);
    if (*hsa)
        apply_mask(gpu, &hsa_mask, gpu->arch->wgp ? 2 : 1, "HSA_CU_MASK", share, notes);
    if (both || (*hsa && query->launch == PROTO_COOPERATIVE)) {
        share->sure = 0;
        proto_note(notes, both ? "what the two CU masks leave together is not known"
                               : "the ROCm runtime does not support a cooperative launch under "
                                 "HSA_CU_MASK");
    }
    return 0;
}

/* The caller's variables say nothing of a GPU on another node. */
static bool has_environment(const struct model_gpu *gpu, const struct proto_query *query)
{
    return query->environment.present &&
           (gpu->device.origin == PROTO_LIVE || gpu->device.origin == PROTO_CACHED);
}

static bool is_under_mps(const struct model_gpu *gpu, const struct proto_query *query)
{
    return gpu->device.mps || (has_environment(gpu, query) && query->environment.mps_daemon &&
                               gpu->device.vendor == PROTO_NVIDIA);
}

static int apply_environment(const struct model_gpu *gpu, const struct proto_query *query,
                             struct model_share *share, struct proto_notes *notes,
                             struct proto_error *error)
{
    if (!has_environment(gpu, query))
        return 0;
    if (gpu->device.vendor == PROTO_AMD)
        return apply_mask_variables(gpu, query, share, notes, error);
    return apply_mps_variables(query, share, notes, error);
}

/* For a bare architecture: the most equal dies that these CUs can make. */
static int count_dies(const struct model_gpu *gpu, int total)
{
    int dies = gpu->arch->most_xcds;

    if (proto_given(gpu->device.xcds))
        return (int)gpu->device.xcds;
    while (dies > 1 && (total % dies || total / dies < FEWEST_CUS_PER_XCD))
        dies--;
    return dies ? dies : 1;
}

int model_share(const struct model_gpu *gpu, const struct proto_query *query,
                struct model_share *share, struct proto_notes *notes, struct proto_error *error)
{
    int fewest = (int)proto_or(gpu->device.sms, query->sms);
    int most = (int)proto_or(gpu->device.sms_max, fewest);
    int sms = (int)proto_or(query->sms, fewest), total = (int)most_of(fewest, sms);
    int margin = (int)proto_or(query->sm_margin, 0);

    if (sms > most)
        return proto_fail(error, PROTO_INVALID, "`sms` is %d, but %s has only %d", sms,
                          model_name(gpu), most);
    *share = (struct model_share){.sure = sms,
                                  .most = (int)proto_or(query->sms, most),
                                  .total = total,
                                  .total_most = most,
                                  .dies = count_dies(gpu, total),
                                  .ungrouped = proto_given(query->sms) &&
                                               (sms < most || !proto_given(gpu->device.sms))};
    if (share->sure < share->most)
        proto_notef(notes,
                    "'%s' covers GPUs of %d to %d SMs: give the full name (see occ devices "
                    "--catalog), or `sms`",
                    gpu->device.id, fewest, most);
    if (proto_or(query->mps_percent, 100) < 100)
        apply_mps(share, (int)query->mps_percent, notes);
    if (is_under_mps(gpu, query) && !proto_given(query->mps_percent) && !proto_given(query->sms)) {
        share->sure = 0;
        share->ungrouped = true;
        proto_notef(notes,
                    "this GPU %s, which may leave a job only a part of its SMs: give "
                    "`mps_percent`, as 100 for no limit",
                    gpu->device.origin == PROTO_CATALOG ? "is shared, perhaps by MPS"
                                                        : "is under MPS");
    }
    if (apply_environment(gpu, query, share, notes, error) < 0)
        return -1;
    if (margin > 0 && margin >= share->most)
        return proto_fail(error, PROTO_INVALID, "`sm_margin` of %d leaves none of the %d SMs",
                          margin, share->most);
    restrict_to(share, share->sure - margin, share->most - margin);

    int dies = share->dies;
    if (dies > 1 && share->sure < most && share->sure % dies) {
        share->sure = round_down(share->sure, dies);
        proto_notef(notes,
                    "blocks are dealt to the %d XCDs in turn, so only %d CUs, the same "
                    "number on each, can be counted on",
                    dies, share->sure);
    }
    return 0;
}
