/* SEARCH 2.0, as Algorithm 1 of its Linux paper prints it.
 *
 * As a program, it reads the output of `searchtrace acks` and writes its tests as CSV.
 * As a library, it offers search_size and search_ack.
 */
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BINS 10           /* Bins in a window */
#define EXTRA_BINS 15     /* Older bins, kept for looking one RTT back */
#define BIN_PERCENT 35    /* A bin's width, in percent of the first RTT */
#define THRESH_PERCENT 35 /* The signal at which slow start ends */
#define RING (BINS + EXTRA_BINS)

enum outcome { NO_TEST, STAY, LEAVE };

/* All the state of one flow. It starts as zeros and holds no pointer, so a copy of its bytes is complete. */
struct search {
    int64_t bin_us, bin_end_us;
    int64_t bin;            /* The newest closed bin */
    int64_t binned_bytes;   /* Bytes acknowledged when it closed */
    int64_t ring[RING];     /* Bytes acknowledged in each bin */
    int64_t current_bytes;  /* This and the signal describe the latest test. */
    double signal;
};

size_t search_size(void) { return sizeof(struct search); }

/* Add up the window that ends with the bin `last`. */
static int64_t window_bytes(const struct search *s, int64_t last)
{
    int64_t total = 0;
    for (int64_t bin = last - BINS + 1; bin <= last; bin++)
        total += s->ring[bin % RING];
    return total;
}

/* Take one ACK. `acked_bytes` counts from the start of the flow. */
enum outcome search_ack(struct search *s, int64_t time_us, int64_t acked_bytes, int64_t rtt_us)
{
    if (s->bin_us == 0) {
        s->bin_us = rtt_us * BIN_PERCENT / 100;
        s->bin_end_us = time_us + s->bin_us;
        s->bin = -1;
        return NO_TEST;
    }
    if (time_us <= s->bin_end_us)
        return NO_TEST;

    /* Close every bin that has ended. The last one gets the bytes, this ACK's among them. */
    while (s->bin_end_us <= time_us) {
        s->bin_end_us += s->bin_us;
        s->bin++;
        s->ring[s->bin % RING] = 0;
    }
    s->ring[s->bin % RING] = acked_bytes - s->binned_bytes;
    s->binned_bytes = acked_bytes;

    int64_t bins_back = rtt_us / s->bin_us, rest_us = rtt_us % s->bin_us;
    int64_t earlier = s->bin - bins_back;
    if (bins_back > EXTRA_BINS || earlier < BINS)
        return NO_TEST;

    /* One RTT ago lies between two windows, so weigh them. Both sides are multiplied by bin_us to stay whole. */
    int64_t expected = 2 * (rest_us * window_bytes(s, earlier - 1) + (s->bin_us - rest_us) * window_bytes(s, earlier));
    if (expected == 0)
        return NO_TEST;
    s->current_bytes = window_bytes(s, s->bin);
    int64_t shortfall = expected - s->bin_us * s->current_bytes;
    s->signal = (double)shortfall / (double)expected;
    return 100 * shortfall >= THRESH_PERCENT * expected ? LEAVE : STAY;
}

/* Find the cell of `row` that lies under `name` in `header`. */
static const char *cell(const char *header, const char *row, const char *name)
{
    for (;;) {
        size_t length = strcspn(header, ",\r\n");
        if (length == strlen(name) && strncmp(header, name, length) == 0)
            return row;
        header = strchr(header, ',');
        row = strchr(row, ',');
        if (!header || !row) {
            fprintf(stderr, "The input has no %s. Give the output of 'searchtrace acks'.\n", name);
            exit(2);
        }
        header++;
        row++;
    }
}

int main(void)
{
    char header[4096], row[4096];
    struct search state = {0};
    enum outcome found = NO_TEST;

    if (!fgets(header, sizeof header, stdin))
        return 2;
    puts("frame,bin,current_bytes,signal,event");
    while (found != LEAVE && fgets(row, sizeof row, stdin)) {
        if (strncmp(cell(header, row, "valid"), "true", 4) != 0)
            break; /* The replay ends here. */
        int64_t time_us = llround(atof(cell(header, row, "time_s")) * 1e6);
        found = search_ack(&state, time_us, atoll(cell(header, row, "acked_bytes")), atoll(cell(header, row, "rtt_us")));
        if (found != NO_TEST)
            printf("%lld,%lld,%lld,%.6f,%s\n", atoll(cell(header, row, "frame")), (long long)state.bin,
                   (long long)state.current_bytes, state.signal, found == LEAVE ? "exit" : "");
    }
    return 0;
}
