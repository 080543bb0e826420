/* Running a probe, and showing what it found. */
#ifndef CLI_PROBE_PROBE_H
#define CLI_PROBE_PROBE_H

#include <stdio.h>

#include "client/cli/print/print.h"
#include "client/cli/session.h"
#include "proto/probe.h"

/*
 * Runs it on the device, with a progress bar and no deadline of ours: the daemon has one. The
 * result lasts until occ exits. Failure leaves the cause in the client.
 */
int probe_run(struct session *session, const struct proto_device *device,
              struct proto_probe_request *request, struct proto_probe_result *result);

/* Prints it with its notes. `briefly` leaves out the ordinary counts that agree. */
void probe_print(const struct proto_probe_result *result, bool briefly);

void probe_write_pdl_svg(FILE *stream, const struct proto_device *device, struct proto_list list);

/* These make a table of counts. Its first column has this heading, and holds each row's `label`. */
void measurements_begin(struct table *table, const char *heading);
void measurements_add(struct table *table, const char *label,
                      const struct proto_measurement *measurement);

#endif
