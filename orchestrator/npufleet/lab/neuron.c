/* Stands in for MediaTek's Neuron Runtime (the V2 API of NeuroPilot 6) and for its stable delegate.
 *
 * The structs are written from MediaTek's description, apart from the agent's ctypes, so that a
 * difference between the two shows. tools/chip.py reads the lab's .dla and computes it.
 */
#define WITHOUT_PLUGIN
#include "delegate.c"

enum { NULL_ARGUMENT = 3, BAD_DATA = 4, RUNTIME_ERROR = 6, MOST_TENSORS = 64 };
enum { INPUT, OUTPUT };

typedef struct {
    void *buffer;
    size_t length;
    int fd, offset;
    uint32_t reserved1;
    uint64_t reserved2, reserved3;
} IOBuffer;

typedef struct { IOBuffer *inputs, *outputs; } SyncInferenceRequest;

/* chip.py fills in all but `lab` and `buffer`. */
typedef struct { uint64_t size, padded_size, needed_size, dimensions[4]; void *buffer; } Port;
typedef struct { uint64_t count[2]; Port ports[2][MOST_TENSORS]; Lab *lab; } Runtime;

void NeuronRuntimeV2_release(Runtime *runtime) {
    if (runtime && runtime->lab) destroy_delegate(&runtime->lab->delegate);
    free(runtime);
}

int NeuronRuntimeV2_create(const char *dla, size_t threads, Runtime **made, size_t backlog) {
    if (!dla || !made || !threads || !backlog) return NULL_ARGUMENT;
    Runtime *runtime = calloc(1, sizeof *runtime);
    runtime->lab = (Lab *)create_delegate(NULL, NULL, 0, NULL);
    if (!runtime->lab || faulty(runtime->lab, "prepare") || ask_chip(runtime->lab, "load_dla", runtime, dla)) {
        NeuronRuntimeV2_release(runtime);
        return BAD_DATA;
    }
    *made = runtime;
    return OK;
}

typedef struct {
    int preference, priority;
    uint8_t boostValue, maxBoostValue, minBoostValue;
    uint16_t deadline, abortTime;
    int32_t delayedPowerOffTime;
    int powerPolicy, applicationType;
    void *profiledQoSData;
} QoSOptions;

/* A test reads the boost in /lab/LIBRARY.boost. */
int NeuronRuntimeV2_setQoSOption(Runtime *runtime, const QoSOptions *options) {
    if (options->deadline || options->abortTime || options->delayedPowerOffTime != -1 || options->profiledQoSData)
        return BAD_DATA;
    FILE *record = open_own(runtime->lab, "boost", "w");
    if (!record) return RUNTIME_ERROR;
    fprintf(record, "%d", options->boostValue);
    return fclose(record) ? RUNTIME_ERROR : OK;
}

#define GETTERS(Side, side)                                                                          \
    int NeuronRuntimeV2_get##Side##Number(Runtime *runtime, size_t *count) {                         \
        *count = runtime->count[side];                                                               \
        return OK;                                                                                   \
    }                                                                                                \
    int NeuronRuntimeV2_get##Side##Size(Runtime *runtime, uint64_t index, size_t *size) {            \
        if (index >= runtime->count[side]) return BAD_DATA;                                          \
        *size = runtime->ports[side][index].size;                                                    \
        return OK;                                                                                   \
    }                                                                                                \
    int NeuronRuntimeV2_get##Side##PaddedSize(Runtime *runtime, uint64_t index, size_t *size) {      \
        if (index >= runtime->count[side]) return BAD_DATA;                                          \
        *size = runtime->ports[side][index].padded_size;                                             \
        return OK;                                                                                   \
    }                                                                                                \
    int NeuronRuntimeV2_get##Side##PaddedDimensions(Runtime *runtime, uint64_t index, uint32_t (*to)[4]) { \
        if (index >= runtime->count[side]) return BAD_DATA;                                          \
        for (int i = 0; i < 4; i++) (*to)[i] = runtime->ports[side][index].dimensions[i];            \
        return OK;                                                                                   \
    }

GETTERS(Input, INPUT)
GETTERS(Output, OUTPUT)

int NeuronRuntimeV2_run(Runtime *runtime, SyncInferenceRequest request) {
    Lab *lab = runtime->lab;
    for (int side = INPUT; side <= OUTPUT; side++) {
        for (uint64_t i = 0; i < runtime->count[side]; i++) {
            const IOBuffer *given = &(side == INPUT ? request.inputs : request.outputs)[i];
            if (given->fd != -1) {
                fputs("memImport: dup fd fail\n", stderr);
                return BAD_DATA;
            }
            if (given->offset || given->reserved1 || given->reserved2 || given->reserved3) return BAD_DATA;
            if (given->length < runtime->ports[side][i].needed_size) return BAD_DATA;
            runtime->ports[side][i].buffer = given->buffer;
        }
    }
    if (faulty(lab, "invoke")) return RUNTIME_ERROR;
    wait_ms(atof(get(lab, "invoke_ms")));
    signal_job(lab, 0);
    return ask_chip(lab, "run_dla", runtime, get(lab, "output")) ? RUNTIME_ERROR : OK;
}

/* The stable delegate */

/* A FlatBuffer table's field, by its place in the vtable. */
static const uint8_t *field(const uint8_t *table, int slot) {
    const uint16_t *vtable = (const uint16_t *)(table - *(const int32_t *)table);
    return slot < vtable[0] && vtable[slot / 2] ? table + vtable[slot / 2] : NULL;
}

/* The delegate's version is in /lab/stable_version, and decides the schema of its settings. */
static char stable_version[16];

__attribute__((constructor)) static void read_stable_version(void) {
    const char *root = getenv("NPUFLEET_ROOT");
    char path[TEXT];
    snprintf(path, sizeof path, "%s/lab/stable_version", root ? root : "");
    FILE *file = fopen(path, "r");
    if (file && fscanf(file, "%15s", stable_version) != 1) *stable_version = 0;
    if (file) fclose(file);
}

static Delegate *create_stable(const void *settings) {
    enum { VENDOR_SLOT = 36 };
    const uint8_t *vendor = settings ? field(settings, VENDOR_SLOT) : NULL;
    if (!vendor) return NULL;
    vendor += *(const uint32_t *)vendor;
    bool v24 = !strcmp(stable_version, "1.0.0");
    const uint8_t *fp16 = field(vendor, v24 ? 10 : 12), *check = field(vendor, v24 ? 32 : 10);
    char mode[] = {'0' + (check ? *check : 0), 0};
    return create_delegate((char *[]){"allow_fp16", "operation_check_mode"},
                           (char *[]){fp16 && *fp16 ? "1" : "0", mode}, 2, NULL);
}

static const struct { Delegate *(*create)(const void *); void (*destroy)(Delegate *); void *get_errno; } plugin = {
    create_stable, destroy_delegate, NULL};

const struct { const char *abi, *name, *version; const void *plugin; } TFL_TheStableDelegate = {
    "1.0.0", "simulated", stable_version, &plugin};
