// SPDX-License-Identifier: BSD-3-Clause OR GPL-2.0
// The cores' counters.

/* What one CPU did in a short stretch of time. Beside a busy sibling it gets half of the slots. */
struct stretch {
    const struct activity *does, *sibling_does;
    u64 ns, cycles, slots, useful_cycles;
};

static u64 slots_in(const struct stretch* s, int share) { return s->slots * s->does->share[share] / 1000; }
static u64 per_cycle(const struct stretch* s, u64 rate) { return s->useful_cycles * rate / 1000; }
static u64 dropped_slots(const struct stretch* s) { return s->slots / 100; }
static u64 clears(const struct stretch* s) { return model() == ICX ? s->slots / 1000 : 0; }

static u64 flops(const struct stretch* s) {
    return per_cycle(s, s->does->scalar + 4 * s->does->packed_256 + 8 * s->does->packed_512);
}

/* Half of the bad speculation is issued and thrown away, and half is recovery. */
static u64 recovery_cycles(const struct stretch* s, const struct activity* does) {
    return does ? s->cycles * does->share[BAD] / 2000 / (s->sibling_does ? 2 : 1) : 0;
}

static u64 intel_event(const struct stretch* s, u64 control) {
    const u64 umask = control >> 8 & 0xff;

    if ((control & 0xff) == 0xc7)
        return per_cycle(s, (umask & 1 ? s->does->scalar : 0) + (umask & 0x10 ? s->does->packed_256 : 0) +
                                (umask & 0x40 ? s->does->packed_512 : 0));
    switch (control & 0xffff) {
    case 0x003c: return s->cycles;
    case 0x00c0: return per_cycle(s, s->does->instructions);
    case 0x013c: return model() == SPR ? s->ns * tsc_khz / 1000000 : s->ns / 40;
    case 0x023c: return s->sibling_does ? 0 : s->ns / 40;
    case 0x010e: return slots_in(s, RETIRING) + slots_in(s, BAD) / 2;
    case 0x02c2: return slots_in(s, RETIRING);
    case 0x019c: return slots_in(s, FRONT);
    case 0x100d: return model() == ICX ? dropped_slots(s) : 0;
    case 0x10ad: return model() == SPR ? dropped_slots(s) : 0;
    case 0x030d:
    case 0x010d:
        if (has_metrics()) return clears(s);
        return recovery_cycles(s, s->does) + (control & BIT(21) ? recovery_cycles(s, s->sibling_does) : 0);
    }
    return 0;
}

static u64 amd_event(const struct stretch* s, u64 control) {
    switch (control & 0xf0000ffffULL) {
    case 0x76: return s->cycles;
    case 0xc0: return per_cycle(s, s->does->instructions);
    case 0xc1: return slots_in(s, RETIRING);
    case 0x07aa: return slots_in(s, RETIRING) + slots_in(s, BAD);
    case 0x1f03: return flops(s);
    case 0x1000001a0: return control >> 24 & 0xff ? slots_in(s, FETCH_LATENCY) / width() : slots_in(s, FRONT);
    case 0x02d6: return slots_in(s, BACK) / width();
    case 0xa2d6: return slots_in(s, MEMORY) / width();
    case 0x100001ea0: return slots_in(s, BACK);
    case 0x100000120: return s->ns * tsc_khz / 1000000;
    }
    return 0;
}

static void add_usage(struct usage* sum, const struct activity* does, u64 ns) {
    sum->package_nj += does->package_w * ns;
    sum->dram_nj += does->dram_w * ns;
    sum->read_bytes += does->read_gb_s * ns;
    sum->write_bytes += does->write_gb_s * ns;
}

static void count_fixed(struct core* core, const struct stretch* s) {
    const u64 steps[4] = {per_cycle(s, s->does->instructions), s->cycles, s->ns * tsc_khz / 1000000, s->slots};

    for (int i = 0; i < 4; i++) {
        if (!(core->global >> (32 + i) & 1) || !(core->fixed_control >> 4 * i & (core->is_user ? 2 : 1))) continue;
        core->fixed[i] = (core->fixed[i] + steps[i]) & WIDTH_MASK;
        if (i < 3 || !(core->global >> 48 & 1)) continue;
        for (int share = 0; share < SHARES; share++) core->metric[share] += slots_in(s, share);
        /* The raw shares are off by just what Intel's formulas correct. */
        core->metric[FRONT] += dropped_slots(s);
        core->metric[FETCH_LATENCY] += dropped_slots(s);
        core->metric[BACK] -= 5 * clears(s);
        core->metric[BAD] += 5 * clears(s) - dropped_slots(s);
    }
}

/* Brings this CPU's counters up to now, and sets its mode unless that is -1. Interrupts are off. */
static struct core* advance(int is_user) {
    const int cpu = raw_smp_processor_id();
    struct core* core = &cores[cpu];
    struct stretch s = {&activities[core->is_user ? core->label % 4 : 0]};
    int other;

    for_each_cpu(other, topology_sibling_cpumask(cpu)) if (other != cpu && cores[other].is_user) s.sibling_does =
        &activities[cores[other].label % 4];
    arch_spin_lock(&core->lock);
    s.ns = now() - core->since;
    core->since += s.ns;
    s.cycles = s.ns * core_ratio(core) / 10;
    s.useful_cycles = s.sibling_does ? s.cycles / 2 : s.cycles;
    s.slots = s.useful_cycles * width();
    if (core->is_user) {
        struct truth* truth = &core->truth[core->label];

        add_usage(&core->usage, s.does, s.ns);
        truth->ns += s.ns;
        truth->cycles += s.cycles;
        truth->instructions += per_cycle(&s, s.does->instructions);
        truth->flops += flops(&s);
        truth->slots += s.slots;
        for (int share = 0; share < SHARES; share++) truth->share[share] += slots_in(&s, share);
    }
    if (core->global && (core->is_user || current->pid)) {
        for (int i = 0; i < 8; i++) {
            struct counter* c = &core->general[i];

            if (core->global >> i & 1 && c->control & BIT(22) && c->control & BIT(core->is_user ? 16 : 17))
                c->value = (c->value + (model() == ZEN4 ? amd_event : intel_event)(&s, c->control)) & WIDTH_MASK;
        }
        count_fixed(core, &s);
    }
    if (is_user >= 0) {
        core->is_user = is_user;
        core->label = label_of[current->pid % sizeof(label_of)];
    }
    arch_spin_unlock(&core->lock);
    return core;
}

void fakehw_user(int is_user) { advance(is_user); }

/* Eight bits for each share, of which the first four sum to 255. Writing restores no more than those bits. */
static int perf_metrics(struct core* core, u64* value, int writes) {
    const u64 slots = core->fixed[3];
    u64 below = 0, rounded_below = 0;

    if (writes) {
        for (int share = 0; share < SHARES; share++) core->metric[share] = slots * (*value >> 8 * share & 0xff) / 255;
        return 1;
    }
    *value = 0;
    for (int share = 0; slots && share < (model() == SPR ? SHARES : HEAVY); share++) {
        u64 rounded;

        if (share >= HEAVY) below = rounded_below = 0;
        below += core->metric[share];
        rounded = min((below * 255 + slots / 2) / slots, 255ULL);
        *value |= (rounded - rounded_below) << 8 * share;
        rounded_below = rounded;
    }
    return 1;
}

static int core_msr(u32 address, u64* value, int writes) {
    struct core* core = advance(-1);

    if (writes && (address >> 4 == 0x30 || address >> 4 == 0x4c || (address >> 8 == 0xc00102 && address & 1)))
        *value &= WIDTH_MASK;
    switch (address) {
    case 0x186 ... 0x18d: return transfer(&core->general[address - 0x186].control, value, writes);
    case 0x4c1 ... 0x4c8: return transfer(&core->general[address - 0x4c1].value, value, writes);
    case 0xc1 ... 0xc8:
        *value = (s64)(s32)*value & WIDTH_MASK;
        return transfer(&core->general[address - 0xc1].value, value, writes);
    case 0x309 ... 0x30c: return transfer(&core->fixed[address - 0x309], value, writes);
    case 0x199:
    case 0xc0010062: return transfer(&core->perf_control, value, writes);
    case 0x774: return transfer(&core->hwp_request, value, writes);
    case 0x329: return perf_metrics(core, value, writes);
    case 0x38d: return transfer(&core->fixed_control, value, writes);
    case 0x38f:
    case 0xc0000301: return transfer(&core->global, value, writes);
    }
    address -= 0xc0010200;
    return transfer(address & 1 ? &core->general[address / 2].value : &core->general[address / 2].control, value,
                    writes);
}
