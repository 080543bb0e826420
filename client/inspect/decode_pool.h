/* Decodes images on several threads, each into its own reused buffer. */
#ifndef INSPECT_DECODE_POOL_H
#define INSPECT_DECODE_POOL_H

#include <pthread.h>

#include "client/inspect/scan.h"

/* With a stack that is large enough for the readers. The caller joins it. */
bool inspect_start_thread(pthread_t *thread, void *(*run)(void *context), void *context);

/* Decodes one image on this thread. This and the next find its waits: there is no second time. */
int inspect_decode(const struct inspect_scan *scan, struct inspect_image *image);

/* Decodes every image from `first` on, so that their bytes may go. A failure is already recorded.
 */
int inspect_decode_latest(const struct inspect_scan *scan, size_t first);

/* Decodes the images that are wanted. */
void inspect_decode_wanted(struct inspect_collection *collection,
                           const struct inspect_search *search);

#endif
