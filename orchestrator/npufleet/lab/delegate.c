/* A TFLite external delegate that stands in for a vendor's on a simulated board.
 *
 * It computes nothing itself: each partition calls the CPU kernels of the nodes that it replaced.
 * A compiler's op has no CPU kernel, so that goes to tools/chip.py, in the Python that loaded us.
 * What it takes, prints, counts and gets wrong comes from <root>/lab/<its file name>.settings,
 * whose lines are key=value; a key may repeat. delegate.py writes that file and explains the keys.
 *
 * It needs no TFLite header. The structs below are the leading fields of those in TFLite's
 * c/common.h, which have kept their places since 2.7.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

enum { OK, FAILED };
enum { ALLOW_DYNAMIC_TENSORS = 1 };
enum { FLOAT32 = 1, UINT8 = 3, INT64 = 4, INT16 = 7, INT8 = 9 };
enum { CONSTANT = 1, ARENA = 2, PERSISTENT_ARENA = 3 };
enum { CONV_OP = 3, DEPTHWISE_CONV_OP = 4, CUSTOM_OP = 32, DELEGATE_OP = 51, TEXT = 4096 };

typedef struct { int size, data[]; } Ints;
typedef struct Context Context;

typedef struct {
    int type;
    void *data;
    Ints *dims;
    float scale;
    int32_t zero_point;
    int allocation_type;
    size_t bytes;
    const void *allocation, *name, *delegate;
    int buffer_handle;
    bool data_is_stale, is_variable;
    struct { int type; void *params; } quantization;
    const void *sparsity, *dims_signature;
} Tensor;

typedef struct { Ints *inputs, *outputs, *intermediates, *temporaries; void *user_data; } Node;

typedef struct {
    void *(*init)(Context *, const char *, size_t);
    void (*free)(Context *, void *);
    int (*prepare)(Context *, Node *);
    int (*invoke)(Context *, Node *);
    void *profiling_string;
    int32_t builtin_code;
    const char *custom_name;
    int version;
    void *newer_fields[8];
} Registration;

typedef struct Delegate {
    void *data;
    int (*prepare)(Context *, struct Delegate *);
    void *buffer_handle_calls[3];
    int64_t flags;
    void *newer_fields[8];
} Delegate;

typedef int (*GetNode)(Context *, int, Node **, Registration **);

struct Context {
    size_t tensors_size;
    int (*GetExecutionPlan)(Context *, Ints **);
    Tensor *tensors;
    void *impl, *ResizeTensor, *ReportError, *AddTensors;
    GetNode GetNodeAndRegistration;
    int (*ReplaceNodeSubsetsWithDelegateKernels)(Context *, Registration, const Ints *, Delegate *);
    int recommended_num_threads;
};

typedef struct { Delegate *delegate; Ints *nodes, *inputs, *outputs; } DelegateParams;

typedef struct { char *key, *value; } Setting;

typedef struct {
    Delegate delegate;
    char root[TEXT / 2], library[256];
    Setting *settings;
    int setting_count;
    /* The context's own pointer is withdrawn once the delegate has been applied. */
    GetNode get_node;
    int graphs, partitions;
    struct Partition *newest;
    /* Set by chip.py. */
    int (*chip)(const char *, const void *, const void *);
} Lab;

typedef struct { int tensor; void *data; } Block;

typedef struct Partition {
    Lab *lab;
    Ints *nodes;
    Block *blocks;
    int block_count;
    bool first, last, warm;
    int invokes;
    uint64_t hash;
} Partition;

/* Settings */

static void put(Lab *lab, const char *prefix, const char *key, const char *value) {
    lab->settings = realloc(lab->settings, (lab->setting_count + 1) * sizeof(Setting));
    Setting *setting = &lab->settings[lab->setting_count++];
    setting->key = malloc(strlen(prefix) + strlen(key) + 1);
    strcat(strcpy(setting->key, prefix), key);
    setting->value = strdup(value);
}

/* The last value of a key, or "". */
static const char *get(const Lab *lab, const char *key) {
    for (int i = lab->setting_count - 1; i >= 0; i--)
        if (!strcmp(lab->settings[i].key, key)) return lab->settings[i].value;
    return "";
}

static bool has(const Lab *lab, const char *key, const char *value) {
    for (int i = 0; i < lab->setting_count; i++)
        if (!strcmp(lab->settings[i].key, key) && !strcmp(lab->settings[i].value, value)) return true;
    return false;
}

static bool has_number(const Lab *lab, const char *key, int number) {
    char value[16];
    snprintf(value, sizeof value, "%d", number);
    return has(lab, key, value);
}

/* The value of the environment variable that a setting names, or "". */
static const char *variable(const Lab *lab, const char *key) {
    const char *value = getenv(get(lab, key));
    return value ? value : "";
}

static FILE *open_own(const Lab *lab, const char *suffix, const char *mode) {
    char path[TEXT];
    snprintf(path, sizeof path, "%s/lab/%s.%s", lab->root, lab->library, suffix);
    return fopen(path, mode);
}

/* The root is the nearest folder above this library that holds its settings. */
static bool read_settings(Lab *lab) {
    Dl_info self;
    if (!dladdr((void *)read_settings, &self)) return false;
    char *path = realpath(self.dli_fname, NULL), *slash, line[TEXT];
    if (!path) return false;
    snprintf(lab->root, sizeof lab->root, "%s", path);
    snprintf(lab->library, sizeof lab->library, "%s", strrchr(path, '/') + 1);
    free(path);
    FILE *file = NULL;
    while (!file && (slash = strrchr(lab->root, '/'))) {
        *slash = 0;
        file = open_own(lab, "settings", "r");
    }
    if (!file) return false;
    while (fgets(line, sizeof line, file)) {
        char *equals = strchr(line, '=');
        if (!equals) continue;
        *equals = 0;
        equals[1 + strcspn(equals + 1, "\n")] = 0;
        put(lab, "", line, equals + 1);
    }
    fclose(file);
    return true;
}

/* Logs */

/* Print each line stored under a key. {0} to {2} stand for numbers, and {KEY} for a setting. */
static size_t print(const Lab *lab, int descriptor, const char *key, const long long *numbers) {
    size_t total = 0;
    for (int i = 0; i < lab->setting_count; i++) {
        if (strcmp(lab->settings[i].key, key)) continue;
        char *line = NULL, name[128];
        size_t size = 0;
        FILE *out = open_memstream(&line, &size);
        for (const char *at = lab->settings[i].value; *at; at++) {
            int length = 0;
            if (sscanf(at, "{%127[^}]}%n", name, &length) != 1 || !length) {
                fputc(*at, out);
                continue;
            }
            if (numbers && name[0] >= '0' && name[0] <= '2') fprintf(out, "%lld", numbers[name[0] - '0']);
            else fputs(get(lab, name), out);
            at += length - 1;
        }
        fputc('\n', out);
        fclose(out);
        if (write(descriptor, line, size) > 0) total += size;
        free(line);
    }
    return total;
}

static void flood(const Lab *lab) {
    long long left = atoll(get(lab, "flood_bytes"));
    while (left > 0) {
        size_t written = print(lab, STDERR_FILENO, "noise_lines", NULL);
        if (!written) break;
        left -= written;
    }
}

/* Faults and time */

/* Crashes or hangs if told to in this phase. Returns whether the phase is to fail. */
static bool faulty(const Lab *lab, const char *phase) {
    if (has(lab, "segfault", phase)) raise(SIGSEGV);
    while (has(lab, "hang", phase)) pause();
    return has(lab, "fail", phase);
}

static long long now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static void wait_ms(double milliseconds) {
    long long end = now_ns() + (long long)(milliseconds * 1e6), left;
    while ((left = end - now_ns()) > 0)
        nanosleep(&(struct timespec){left / 1000000000, left % 1000000000}, NULL);
}

/* Add one to a line's first column. Writers share a lock, and readers see a whole file. */
static void raise_interrupt(const Lab *lab, const char *name) {
    char table[TEXT], draft[TEXT], lock_path[TEXT], line[TEXT], ending[256];
    if (!*name) return;
    snprintf(table, sizeof table, "%s/proc/interrupts", lab->root);
    snprintf(draft, sizeof draft, "%s/lab/interrupts.new", lab->root);
    snprintf(lock_path, sizeof lock_path, "%s/lab/interrupts.lock", lab->root);
    snprintf(ending, sizeof ending, " %s\n", name);
    int lock = open(lock_path, O_RDONLY | O_CLOEXEC);
    if (lock < 0) return;
    flock(lock, LOCK_EX);
    FILE *in = fopen(table, "r"), *out = in ? fopen(draft, "w") : NULL;
    while (out && fgets(line, sizeof line, in)) {
        char *colon = strchr(line, ':'), *rest;
        if (colon && strstr(line, ending)) {
            long long count = strtoll(colon + 1, &rest, 10);
            fprintf(out, "%.*s %10lld%s", (int)(colon + 1 - line), line, count + 1, rest);
        } else {
            fputs(line, out);
        }
    }
    if (out && !fclose(out)) rename(draft, table);
    if (in) fclose(in);
    close(lock);
}

static void signal_job(const Lab *lab, long long elapsed_ns) {
    bool on_gpu = has(lab, "counter", "gpu") || !strcmp(variable(lab, "gpu_variable"), "1");
    bool flat = has(lab, "counter", "none");
    if (!flat) raise_interrupt(lab, get(lab, on_gpu ? "gpu_interrupt" : "interrupt"));
    if (!strcmp(get(lab, get(lab, "cycle_switch")), "1"))
        print(lab, STDOUT_FILENO, "cycle_line", (long long[3]){flat ? 0 : elapsed_ns});
}

/* The chip */

/* Have chip.py do a step. Its entry point is looked up once, by running a line of Python. */
static int ask_chip(Lab *lab, const char *step, const void *first, const void *second) {
    int (*hold)(void) = dlsym(RTLD_DEFAULT, "PyGILState_Ensure");
    void (*release)(int) = dlsym(RTLD_DEFAULT, "PyGILState_Release");
    int (*run)(const char *, void *) = dlsym(RTLD_DEFAULT, "PyRun_SimpleStringFlags");
    if (!lab->chip && hold && release && run) {
        char code[TEXT];
        snprintf(code, sizeof code,
                 "import ctypes, os, sys\n"
                 "sys.path.append(os.fsdecode(ctypes.string_at(%zu)) + '/lab/tools')\n"
                 "__import__('chip').attach(%zu)\n",
                 (size_t)lab->root, (size_t)&lab->chip);
        int state = hold();
        run(code, NULL);
        release(state);
    }
    return lab->chip ? lab->chip(step, first, second) : FAILED;
}

static bool is_compiled(const Lab *lab, const Registration *kernel) {
    return kernel->builtin_code == CUSTOM_OP && kernel->custom_name && has(lab, "compiled_op", kernel->custom_name);
}

/* Tensors */

static size_t element_count(const Tensor *tensor) {
    size_t count = 1;
    for (int i = 0; tensor->dims && i < tensor->dims->size; i++) count *= tensor->dims->data[i];
    return count;
}

static size_t element_size(const Tensor *tensor) {
    switch (tensor->type) {
    case INT8: case UINT8: return 1;
    case INT16: return 2;
    case FLOAT32: return 4;
    default: return 16;
    }
}

static bool in_arena(const Tensor *tensor) {
    return tensor->allocation_type == ARENA || tensor->allocation_type == PERSISTENT_ARENA;
}

/* The runtime gives no memory to tensors inside a partition. A temporary's `bytes` can read 0,
 * so the size comes from the dimensions. Vector kernels read a little past the end. */
static void give_memory(Context *context, Partition *partition, const Ints *tensors) {
    for (int i = 0; tensors && i < tensors->size; i++) {
        if (tensors->data[i] < 0) continue;
        Tensor *tensor = &context->tensors[tensors->data[i]];
        if (tensor->data || !in_arena(tensor)) continue;
        size_t size = element_count(tensor) * element_size(tensor);
        tensor->data = calloc(1, (size > tensor->bytes ? size : tensor->bytes) + 128);
        partition->blocks = realloc(partition->blocks, (partition->block_count + 1) * sizeof(Block));
        partition->blocks[partition->block_count++] = (Block){tensors->data[i], tensor->data};
    }
}

/* The runtime can empty a tensor that a replaced node filled while it was prepared, such as
 * TRANSPOSE_CONV's reordered weights. Preparing the node again refills it. */
static bool emptied(const Context *context, const Ints *tensors) {
    for (int i = 0; tensors && i < tensors->size; i++) {
        if (tensors->data[i] < 0) continue;
        const Tensor *tensor = &context->tensors[tensors->data[i]];
        if (!tensor->data && !in_arena(tensor)) return true;
    }
    return false;
}

static void take_memory_back(Context *context, Partition *partition) {
    while (partition->block_count) {
        Block block = partition->blocks[--partition->block_count];
        if (context->tensors[block.tensor].data == block.data) context->tensors[block.tensor].data = NULL;
        free(block.data);
    }
}

/* Spoil one of a partition's outputs. Shapes and indices are spared: they would crash the next op. */
static void spoil(const Partition *partition, Tensor *tensor) {
    const Lab *lab = partition->lab;
    size_t from = 0, to = element_count(tensor);
    if (element_size(tensor) > 4 || !tensor->data) return;
    if (has(lab, "output", "zero_scores")) {
        if (!partition->last || tensor->dims->size != 3) return;
        size_t columns = tensor->dims->data[2], end = atoi(get(lab, "score_rows_end")) * columns;
        from = 4 * columns;
        if (end && end < to) to = end;
    }
    bool garbage = has(lab, "output", "garbage");
    uint32_t state = 1;
    for (size_t i = from; i < to; i++) {
        state = state * 1664525 + 1013904223;
        int32_t value = garbage ? (int32_t)(state >> 16) : tensor->zero_point;
        if (tensor->type == FLOAT32) ((float *)tensor->data)[i] = garbage ? value / 65536.0f : 0;
        else if (tensor->type == INT16) ((int16_t *)tensor->data)[i] = (int16_t)value;
        else ((uint8_t *)tensor->data)[i] = (uint8_t)value;
    }
}

/* A partition */

static uint64_t mix(uint64_t hash, const void *data, size_t size) {
    for (size_t i = 0; i < size; i++) hash = (hash ^ ((const uint8_t *)data)[i]) * 0x100000001b3;
    return hash;
}

/* Move a share of a convolution's quantized values by one step, up or down alike. Like real rounding, it
 * gives one input the same result each time. */
static void drift(const Lab *lab, Tensor *tensor) {
    double share = atof(get(lab, "drift"));
    if (!share || element_size(tensor) != 1) return;
    size_t count = element_count(tensor);
    uint64_t state = mix(atoi(get(lab, "drift_seed")), tensor->data, count < TEXT ? count : TEXT);
    uint32_t chance = share * 0xffffff;
    uint8_t *values = tensor->data, sign = tensor->type == INT8 ? 0x80 : 0;
    for (size_t i = 0; i < count; i++) {
        state = state * 6364136223846793005u + 1442695040888963407u;
        uint8_t value = values[i] ^ sign;
        /* A saturated value could only move one way, which would be a bias. */
        if ((state >> 40) < chance && value != 0 && value != 255)
            values[i] = (uint8_t)(value + (state >> 39 & 1 ? 1 : -1)) ^ sign;
    }
}

static double real_at(const Tensor *tensor, const void *data, size_t i) {
    if (tensor->type == FLOAT32) return ((const float *)data)[i];
    if (tensor->type == INT64) return ((const int64_t *)data)[i];
    int stored = tensor->type == INT8 ? ((const int8_t *)data)[i] : ((const uint8_t *)data)[i];
    return (stored - tensor->zero_point) * (tensor->scale ? tensor->scale : 1);
}

static void set_real(Tensor *tensor, size_t i, double real) {
    if (tensor->type == FLOAT32) ((float *)tensor->data)[i] = real;
    else if (tensor->type == INT64) ((int64_t *)tensor->data)[i] = real;
    else {
        int sign = tensor->type == INT8 ? 0x80 : 0;
        double level = real / (tensor->scale ? tensor->scale : 1) + tensor->zero_point + sign + 0.5;
        ((uint8_t *)tensor->data)[i] = (uint8_t)(level < 0 ? 0 : level > 255 ? 255 : level) ^ sign;
    }
}

static void swap_two_best(Tensor *tensor) {
    size_t best[2] = {0, 1}, count = element_count(tensor);
    for (size_t i = 1; i < count; i++) {
        double value = real_at(tensor, tensor->data, i);
        if (value > real_at(tensor, tensor->data, best[0])) best[1] = best[0], best[0] = i;
        else if (value > real_at(tensor, tensor->data, best[1])) best[1] = i;
    }
    if (count < 2) return;
    double first = real_at(tensor, tensor->data, best[0]);
    set_real(tensor, best[0], real_at(tensor, tensor->data, best[1]));
    set_real(tensor, best[1], first);
}

/* Apply delegate.py's Distortion, if it names one of these tensors. */
static void distort(const Lab *lab, Context *context, const Ints *tensors) {
    for (int t = 0; t < tensors->size; t++) {
        if (!has_number(lab, "distort.tensor", tensors->data[t])) continue;
        Tensor *tensor = &context->tensors[tensors->data[t]];
        int axis = atoi(get(lab, "distort.axis"));
        if (axis >= tensor->dims->size) continue;
        if (has(lab, "distort.swap_best", "True")) swap_two_best(tensor);
        size_t count = element_count(tensor), length = tensor->dims->data[axis], inner = 1, to, from;
        for (int i = axis + 1; i < tensor->dims->size; i++) inner *= tensor->dims->data[i];
        size_t size = count * (tensor->type == INT64 ? 8 : element_size(tensor));
        void *before = memcpy(malloc(size), tensor->data, size);
        double gain = atof(get(lab, "distort.gain")), offset = atof(get(lab, "distort.offset"));
        for (int s = 0; s < lab->setting_count; s++) {
            if (strcmp(lab->settings[s].key, "distort.rows")) continue;
            if (sscanf(lab->settings[s].value, "%zu %zu", &to, &from) != 2 || to >= length || from >= length) continue;
            for (size_t base = 0; base < count; base += length * inner)
                for (size_t i = base; i < base + inner; i++)
                    set_real(tensor, i + to * inner, real_at(tensor, before, i + from * inner) * gain + offset);
        }
        free(before);
    }
}

static bool among(const Ints *tensors, int tensor) {
    for (int i = 0; i < tensors->size; i++)
        if (tensors->data[i] == tensor) return true;
    return false;
}

/* The output of a node for which one of delegate.py's OpFaults is stored under this key, or NULL. */
static Tensor *struck(const Lab *lab, const char *key, Context *context, const Node *partition, const Node *node) {
    char value[TEXT];
    for (int o = 0; *get(lab, key) && o < node->outputs->size; o++) {
        Tensor *output = &context->tensors[node->outputs->data[o]];
        if (!output->name) continue;
        snprintf(value, sizeof value, "%s\t", (const char *)output->name);
        if (has(lab, key, value)) return output;
        for (int i = 0; i < node->inputs->size; i++) {
            int input = node->inputs->data[i];
            if (input < 0 || among(partition->inputs, input) || among(partition->outputs, input)) continue;
            const char *name = context->tensors[input].name;
            snprintf(value, sizeof value, "%s\t%s", (const char *)output->name, name ? name : "");
            if (has(lab, key, value)) return output;
        }
    }
    return NULL;
}

static void clear_upper_channels(Tensor *tensor) {
    if (!tensor || (element_size(tensor) != 1 && tensor->type != FLOAT32)) return;
    size_t count = element_count(tensor), channels = tensor->dims->size ? tensor->dims->data[tensor->dims->size - 1] : 1;
    for (size_t i = 0; i < count; i++)
        if (i % channels >= channels / 2) set_real(tensor, i, 0);
}

static void *partition_init(Context *context, const char *buffer, size_t length) {
    const DelegateParams *params = (const DelegateParams *)buffer;
    Lab *lab = params->delegate->data;
    size_t size = sizeof(Ints) + params->nodes->size * sizeof(int);
    Partition *partition = calloc(1, sizeof *partition);
    partition->lab = lab;
    partition->nodes = memcpy(malloc(size), params->nodes, size);
    partition->first = lab->partitions++ == 0;
    lab->newest = partition;

    partition->hash = mix(0xcbf29ce484222325, params->nodes, size);
    for (int i = 0; i < params->inputs->size; i++) {
        if (params->inputs->data[i] < 0) continue;
        const Tensor *tensor = &context->tensors[params->inputs->data[i]];
        if (tensor->allocation_type == CONSTANT && tensor->data)
            partition->hash = mix(partition->hash, tensor->data, tensor->bytes);
    }
    FILE *record = lab->graphs == 1 ? open_own(lab, "taken", "a") : NULL;
    if (record) {
        for (int i = 0; i < params->nodes->size; i++) fprintf(record, "%d ", params->nodes->data[i]);
        fputc('\n', record);
        fclose(record);
    }
    return partition;
}

static void partition_free(Context *context, void *data) {
    Partition *partition = data;
    take_memory_back(context, partition);
    free(partition->blocks);
    free(partition->nodes);
    free(partition);
}

static int partition_prepare(Context *context, Node *self) {
    Partition *partition = self->user_data;
    take_memory_back(context, partition);
    for (int i = 0; i < partition->nodes->size; i++) {
        Node *node;
        Registration *kernel;
        if (partition->lab->get_node(context, partition->nodes->data[i], &node, &kernel)) return FAILED;
        if (is_compiled(partition->lab, kernel)) {
            /* Its scratch tensors are inputs that nothing produces, so the runtime gives them no memory. */
            give_memory(context, partition, node->inputs);
            if (ask_chip(partition->lab, "prepare", context, node)) return FAILED;
        } else if (struck(partition->lab, "op.refused", context, self, node)) {
            return FAILED;
        } else if (kernel->prepare && kernel->prepare(context, node)) {
            return FAILED;
        }
    }
    return OK;
}

/* The first invoke, in which a real driver compiles the graph or finds it in its cache. */
static int warm_up(const Partition *partition) {
    const Lab *lab = partition->lab;
    const char *folder = variable(lab, "cache_folder_variable");
    bool caching = *folder && !strcmp(variable(lab, "cache_variable"), "1");
    char path[TEXT];
    snprintf(path, sizeof path, "%s/%016llx.nb", folder, (unsigned long long)partition->hash);
    print(lab, STDERR_FILENO, "noise_lines", NULL);
    if (caching && has(lab, "fail", "cache")) {
        print(lab, STDERR_FILENO, "cache_failure_line", NULL);
        return FAILED;
    }
    if (caching && !access(path, R_OK)) return OK;
    wait_ms(atof(get(lab, "first_invoke_ms")));
    FILE *cache = caching ? fopen(path, "w") : NULL;
    if (cache) {
        fputs("simulated graph\n", cache);
        fclose(cache);
    }
    return OK;
}

static int partition_invoke(Context *context, Node *self) {
    Partition *partition = self->user_data;
    Lab *lab = partition->lab;
    if (faulty(lab, "invoke")) {
        print(lab, STDERR_FILENO, "invoke_failure_line", NULL);
        return FAILED;
    }
    if (partition->first) {
        if (!partition->warm && warm_up(partition)) return FAILED;
        partition->warm = true;
        flood(lab);
        wait_ms(atof(get(lab, "invoke_ms")));
    }
    long long start_ns = now_ns();
    int jobs = 0, invoke = ++partition->invokes;
    bool wrong = invoke > atoi(get(lab, "wrong_after")) && invoke % atoi(get(lab, "wrong_every")) == 0;
    if (wrong && has(lab, "output", "stale")) {
        signal_job(lab, now_ns() - start_ns);
        return OK;
    }
    if (wrong && partition->first) distort(lab, context, self->inputs);
    for (int i = 0; i < partition->nodes->size; i++) {
        Node *node;
        Registration *kernel;
        if (lab->get_node(context, partition->nodes->data[i], &node, &kernel)) return FAILED;
        if (is_compiled(lab, kernel)) {
            give_memory(context, partition, node->outputs);
            if (ask_chip(lab, "invoke", context, node)) return FAILED;
            jobs++;
            continue;
        }
        bool stale = emptied(context, node->temporaries) || emptied(context, node->outputs);
        if (stale && kernel->prepare && kernel->prepare(context, node)) return FAILED;
        give_memory(context, partition, node->outputs);
        give_memory(context, partition, node->temporaries);
        if (struck(lab, "op.crash", context, self, node)) raise(SIGSEGV);
        while (struck(lab, "op.hang", context, self, node)) pause();
        if (!kernel->invoke || kernel->invoke(context, node)) return FAILED;
        if (kernel->builtin_code == CONV_OP || kernel->builtin_code == DEPTHWISE_CONV_OP)
            drift(lab, &context->tensors[node->outputs->data[0]]);
        if (wrong) distort(lab, context, node->outputs);
        if (wrong) clear_upper_channels(struck(lab, "op.wrong", context, self, node));
    }
    if (wrong && !has(lab, "output", "right"))
        for (int i = 0; i < self->outputs->size; i++)
            spoil(partition, &context->tensors[self->outputs->data[i]]);
    do signal_job(lab, now_ns() - start_ns);
    while (--jobs > 0);
    return OK;
}

/* The delegate */

static bool holds_compiled(Context *context, const Lab *lab, const Ints *plan) {
    for (int i = 0; i < plan->size; i++) {
        Node *node;
        Registration *kernel;
        if (!lab->get_node(context, plan->data[i], &node, &kernel) && is_compiled(lab, kernel)) return true;
    }
    return false;
}

static bool takes(Context *context, const Lab *lab, int index, bool compiled_only) {
    Node *node;
    Registration *kernel;
    if (has(lab, "take_nothing", "1") || has_number(lab, "refuse_nodes", index)) return false;
    if (lab->get_node(context, index, &node, &kernel) || kernel->builtin_code == DELEGATE_OP) return false;
    if (is_compiled(lab, kernel)) return true;
    if (compiled_only) return false;
    if (!has_number(lab, "refuse_ops", kernel->builtin_code)) return true;
    print(lab, STDERR_FILENO, "fallback_line", (long long[3]){kernel->builtin_code});
    return false;
}

/* Called once for each subgraph, the main one first. */
static int delegate_prepare(Context *context, Delegate *delegate) {
    Lab *lab = delegate->data;
    Ints *plan;
    if (faulty(lab, "prepare") || context->GetExecutionPlan(context, &plan)) return FAILED;
    lab->get_node = context->GetNodeAndRegistration;
    lab->graphs++;
    lab->partitions = 0;
    int total = plan->size;
    /* What a compiler left in the graph, it left to the CPU. */
    bool compiled_only = has(lab, "compiled_only", "True") || holds_compiled(context, lab, plan);
    Ints *taken = calloc(1, sizeof(Ints) + total * sizeof(int));
    for (int i = 0; i < total; i++)
        if (takes(context, lab, plan->data[i], compiled_only)) taken->data[taken->size++] = plan->data[i];
    Registration kernel = {
        .init = partition_init,
        .free = partition_free,
        .prepare = partition_prepare,
        .invoke = partition_invoke,
        .builtin_code = DELEGATE_OP,
        .custom_name = get(lab, "name"),
        .version = 1,
    };
    /* The plain kernels' threads spin, which on a busy computer makes them 20 times slower than one. */
    if (taken->size) context->recommended_num_threads = 1;
    int status = context->ReplaceNodeSubsetsWithDelegateKernels(context, kernel, taken, delegate);
    if (status == OK && lab->partitions) lab->newest->last = true;
    print(lab, STDERR_FILENO, "partition_line", (long long[3]){taken->size, total, lab->partitions});
    free(taken);
    return status;
}

static void destroy_delegate(Delegate *delegate) {
    if (!delegate) return;
    Lab *lab = delegate->data;
    for (int i = 0; i < lab->setting_count; i++) {
        free(lab->settings[i].key);
        free(lab->settings[i].value);
    }
    free(lab->settings);
    free(lab);
}

static Delegate *create_delegate(char **keys, char **values, size_t count, void (*report)(const char *)) {
    Lab *lab = calloc(1, sizeof *lab);
    lab->delegate = (Delegate){.data = lab, .prepare = delegate_prepare};
    const char *problem = "the simulated delegate found no settings file above its own folder";
    if (read_settings(lab)) {
        for (size_t i = 0; i < count; i++) {
            bool yes = !strcmp(values[i], "true"), no = !strcmp(values[i], "false");
            put(lab, "option.", keys[i], yes ? "1" : no ? "0" : values[i]);
        }
        /* Without this the runtime prepares the graph first, and fails at the compiler's op. */
        if (*get(lab, "compiled_op")) lab->delegate.flags = ALLOW_DYNAMIC_TENSORS;
        FILE *record = open_own(lab, "taken", "w");
        if (record) fclose(record);
        print(lab, STDERR_FILENO, "load_lines", NULL);
        print(lab, STDERR_FILENO, "log", NULL);
        if (!faulty(lab, "create")) return &lab->delegate;
        problem = "the simulated delegate was told to fail";
    }
    if (report) report(problem);
    destroy_delegate(&lab->delegate);
    return NULL;
}

#ifndef WITHOUT_PLUGIN
void tflite_plugin_destroy_delegate(Delegate *delegate) { destroy_delegate(delegate); }

Delegate *tflite_plugin_create_delegate(char **keys, char **values, size_t count, void (*report)(const char *)) {
    return create_delegate(keys, values, count, report);
}
#endif
