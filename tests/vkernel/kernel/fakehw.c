// SPDX-License-Identifier: BSD-3-Clause OR GPL-2.0
/*
 * The counting registers of a two-socket server, for a kernel under an emulator that has none. Every count is a known
 * rate times the time that a CPU spent in user mode under a label, which a thread sets by writing it to /proc/fakehw.
 * Reading that file gives the sums for each label, which never pass through perf.
 */
#include <asm/fakehw.h>
#include <asm/tsc.h>
#include <linux/moduleparam.h>
#include <linux/pci.h>
#include <linux/proc_fs.h>
#include <linux/sched.h>
#include <linux/seq_file.h>
#include <linux/topology.h>
#include <linux/uaccess.h>

// Each part uses those before it.
// clang-format off
#include "fakehw_machine.h"
#include "fakehw_cores.h"
#include "fakehw_sockets.h"
#include "fakehw_devices.h"
// clang-format on

static int show_truth(struct seq_file* file, void* unused) {
    int cpu;

    seq_puts(
        file,
        "label socket ns cycles instructions flops slots retiring bad_speculation frontend_bound backend_bound "
        "heavy_operations branch_mispredicts fetch_latency memory_bound package_nj dram_nj read_bytes write_bytes\n");
    for (int label = 0; label < LABELS; label++) {
        for_each_online_cpu(cpu) {
            const struct truth* t = &cores[cpu].truth[label];
            struct usage usage = {};

            if (!t->ns) continue;
            add_usage(&usage, &activities[label % 4], t->ns);
            seq_printf(file, "%d %d %llu %llu %llu %llu %llu", label, socket_of(cpu), t->ns, t->cycles, t->instructions,
                       t->flops, t->slots);
            for (int share = 0; share < SHARES; share++) seq_printf(file, " %llu", t->share[share]);
            seq_printf(file, " %llu %llu %llu %llu\n", usage.package_nj, usage.dram_nj, usage.read_bytes,
                       usage.write_bytes);
        }
    }
    return 0;
}

/* The registers themselves, and what they mean. */
static int show_limits(struct seq_file* file, void* unused) {
    int cpu;

    for_each_online_cpu(cpu) {
        seq_printf(file, "cpu %d at %llu MHz: %llx\n", cpu, 100 * core_ratio(&cores[cpu]), cores[cpu].hwp_request);
    }
    for (int socket = 0; socket < SOCKETS; socket++) {
        seq_printf(file, "socket %d below %llu W: %llx\n", socket,
                   model() == ZEN4 ? mailboxes[socket].milliwatts / 1000 : (power_limits[socket] & 0x7fff) / 8,
                   power_limits[socket]);
        seq_printf(file, "uncore %d at %llu MHz: %llx\n", socket, 100 * uncore_ratio(socket), uncores[socket].limits);
    }
    return 0;
}

/* A label for the calling thread, or -1 to clear the sums. */
static int set_label(struct file* file, char* text, size_t size) {
    int label;

    if (kstrtoint(text, 10, &label) || label >= LABELS) return -EINVAL;
    for (int cpu = 0; label < 0 && cpu < NR_CPUS; cpu++) memset(cores[cpu].truth, 0, sizeof(cores[cpu].truth));
    label_of[current->pid % sizeof(label_of)] = max(label, 0);
    return 0;
}

static int open_truth(struct inode* inode, struct file* file) { return single_open(file, show_truth, NULL); }

static ssize_t write_label(struct file* file, const char __user* from, size_t size, loff_t* position) {
    char text[8] = "";

    if (size >= sizeof(text) || copy_from_user(text, from, size)) return -EINVAL;
    return set_label(file, text, size) ?: size;
}

static int __init offer_truth(void) {
    static const struct proc_ops operations = {
        .proc_open = open_truth, .proc_read = seq_read, .proc_write = write_label, .proc_release = single_release};

    if (!proc_create_single("fakehw-limits", 0444, NULL, show_limits)) return -ENOMEM;
    return proc_create("fakehw", 0666, NULL, &operations) ? 0 : -ENOMEM;
}
device_initcall(offer_truth);
