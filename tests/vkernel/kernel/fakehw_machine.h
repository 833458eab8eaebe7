// SPDX-License-Identifier: BSD-3-Clause OR GPL-2.0
// The rates, the state of the registers, and CPUID.

enum model { HSX = 0x3f, SKX = 0x55, ICX = 0x6a, SPR = 0x8f, ZEN4 = 0x11 };
enum {
    LABELS = 32,
    SOCKETS = 2,
    CHAS = 4,
    CHANNELS = 12,
    LOWEST_RATIO = 8,
    BASE_RATIO = 24,
    TURBO_RATIO = 30,
    WIDTH_MASK = (1ULL << 48) - 1
};
enum { RETIRING, BAD, FRONT, BACK, HEAVY, MISPREDICTS, FETCH_LATENCY, MEMORY, SHARES };

/* A label stands for the activity label % 4. Shares and rates per cycle are in thousandths. */
static const struct activity {
    u64 share[SHARES], instructions, scalar, packed_256, packed_512;
    u64 package_w, dram_w, read_gb_s, write_gb_s;
} activities[4] = {
    {{400, 100, 200, 300, 100, 60, 120, 200}, 1000, 0, 0, 0, 0, 0, 0, 0},
    {{800, 20, 40, 140, 200, 12, 20, 40}, 3000, 100, 0, 500, 40, 1, 1, 0},
    {{100, 20, 40, 840, 20, 12, 20, 700}, 500, 0, 50, 0, 15, 10, 10, 4},
    {{250, 400, 280, 70, 50, 360, 200, 20}, 1200, 0, 0, 0, 25, 0, 0, 0},
};
static const u64 idle_package_w[SOCKETS] = {100, 80}, idle_dram_w[SOCKETS] = {20, 16};
static const u64 free_uncore_ratio[SOCKETS] = {20, 16};

struct counter {
    u64 control, value;
};
struct usage {
    u64 package_nj, dram_nj, read_bytes, write_bytes;
};
struct truth {
    u64 ns, cycles, instructions, flops, slots, share[SHARES];
};

static struct core {
    arch_spinlock_t lock;
    u64 hwp_request, perf_control;
    u64 since, global, fixed_control, fixed[4], metric[SHARES];
    struct counter general[8];
    bool is_user;
    int label;
    struct usage usage;
    struct truth truth[LABELS];
} cores[NR_CPUS];

struct box {
    bool frozen;
    struct counter counter[4];
    u64 last[4];
};

static struct uncore {
    u64 limits, clocks, clocks_since;
    struct box ubox, cha[CHAS], imc[CHANNELS];
} uncores[SOCKETS] = {{.limits = 0x0818}, {.limits = 0x0818}};

static arch_spinlock_t uncore_lock;
static u8 label_of[32768];

static void real_cpuid(u32* a, u32* b, u32* c, u32* d) {
    asm volatile("cpuid" : "+a"(*a), "=b"(*b), "+c"(*c), "=d"(*d));
}

static enum model model(void) {
    static u32 signature;
    u32 a = 1, b, c = 0, d;

    if (!signature) {
        real_cpuid(&a, &b, &c, &d);
        signature = a;
    }
    return (signature >> 4 & 0xf) | (signature >> 12 & 0xf0);
}

static u64 now(void) { return tsc_khz ? mul_u64_u32_div(rdtsc(), 1000000, tsc_khz) : 0; }
static int socket_of(int cpu) { return topology_physical_package_id(cpu) % SOCKETS; }
static u64 width(void) { return model() == ICX ? 5 : model() == SPR || model() == ZEN4 ? 6 : 4; }
static bool has_metrics(void) { return model() == ICX || model() == SPR; }

static bool has_hwp(void) { return has_metrics(); }

/* As fast as its request allows. AMD's is the number of a state in pstates.asl, whose first includes turbo. */
static u64 core_ratio(const struct core* core) {
    static const u64 amd_states[] = {TURBO_RATIO, 22, 15};
    const u64 ratio = model() == ZEN4 ? amd_states[core->perf_control % ARRAY_SIZE(amd_states)]
                                      : (has_hwp() ? core->hwp_request : core->perf_control) >> 8 & 0xff;

    return ratio ? clamp_t(u64, ratio, LOWEST_RATIO, TURBO_RATIO) : TURBO_RATIO;
}

static int transfer(u64* reg, u64* value, int writes) {
    if (writes) *reg = *value;
    *value = *reg;
    return 1;
}

static int constant(u64 reg, u64* value, int writes) {
    *value = reg;
    return writes ? -1 : 1;
}

int fakehw_cpuid(u32* a, u32* b, u32* c, u32* d) {
    const u32 leaf = *a;
    u32 threads = 0xb, unused, level = 0, siblings;

    real_cpuid(a, b, c, d);
    if (model() == ZEN4) {
        if (leaf == 0x80000001) *c |= BIT(22) | BIT(23) | BIT(24); /* node ids, core and fabric counters */
        if (leaf == 0x80000007) *d |= BIT(7) | BIT(14);            /* P-states, RAPL */
        if (leaf == 0x80000022)
            *a = 1, *b = 6 | 16 << 10 | 16 << 16, *c = 0xf; /* six core counters, four memory controllers */
        return 1;
    }
    if (leaf == 1) *c |= BIT(7) | BIT(15);                       /* P-states, PERF_CAPABILITIES */
    if (leaf == 6 && has_hwp()) *a |= BIT(1) | BIT(7) | BIT(10); /* turbo, HWP, its energy preference */
    if (leaf == 0xa) {
        real_cpuid(&threads, &siblings, &level, &unused);
        if (has_metrics())
            *a = 0x08300805, *b = 0, *c = 0xf, *d = 0x8604;
        else
            *a = 0x07300000 | ((siblings & 0xffff) > 1 ? 0x400 : 0x800) | (model() == HSX ? 3 : 4), *b = *c = 0,
            *d = 0x603;
    }
    return 1;
}
