// The options of the launchers that have no hook, by how many values they take. Each list is separated by spaces.
#pragma once

#include <string_view>

namespace jobmeter {

// MPICH's and Intel MPI's.
constexpr struct {
    std::string_view with_name_and_value = "env genv";
    std::string_view with_value =
        "n np f hostfile machine machinefile host hosts hostlist wdir gwdir path gpath ppn grr perhost envlist "
        "genvlist "
        "envexcl genvexcl launcher launcher-exec bootstrap bootstrap-exec bootstrap-exec-args rmk topolib bind-to "
        "binding "
        "map-by membind demux iface prepend-pattern outfile-pattern errfile-pattern outfile errfile nameserver "
        "order-nodes localhost usize gpus-per-proc g hosts-group umask gumask s branch-count "
        "cpu-bind gtool gtoolfile gdb-args";
    std::string_view without_value =
        "envnone envall envuser genvnone genvall genvuser enable-x disable-x verbose v print-all-exitcodes "
        "print-rank-map profile prepend-rank l disable-auto-cleanup enable-auto-cleanup disable-hostname-propagation "
        "enable-hostname-propagation pmi-port skip-launch-node rr nolocal ordered-output silent-abort "
        "prepend-timestamp prot";
    // The programs are named in a file, or are handed to a debugger.
    std::string_view unsafe = "configfile gdb";
} hydra_options;

// Of Slurm 22.05 and later.
constexpr struct {
    std::string_view with_value =
        "account het-group acctg-freq bb bbf begin chdir cluster-constraint clusters comment constraint core-spec "
        "cores-per-socket "
        "cpu-bind cpu_bind cpu-freq cpus-per-gpu cpus-per-task deadline delay-boot dependency distribution epilog "
        "error "
        "exclude export extra-node-info gid gpu-bind gpu-freq gpus gpus-per-node gpus-per-socket gpus-per-task gres "
        "gres-flags hint input job-name jobid licenses mail-type mail-user mcs-label mem mem-bind mem_bind mem-per-cpu "
        "mem-per-gpu mincpus mpi msg-timeout network nodefile nodelist nodes ntasks ntasks-per-core ntasks-per-gpu "
        "ntasks-per-node ntasks-per-socket open-mode output partition power prefer priority profile prolog qos "
        "relative "
        "reservation signal slurmd-debug sockets-per-node switches task-epilog task-prolog tasks-per-node thread-spec "
        "threads threads-per-core time time-min tmp tres-bind tres-per-task uid wait wckey accel-bind "
        "cluster segment treewidth ntasks-per-tres";
    // Or with an optional one, which only an '=' can attach.
    std::string_view without_value =
        "contiguous disable-status exact exclusive hold immediate kill-on-bad-exit label nice no-allocate no-kill "
        "overcommit overlap oversubscribe preserve-env propagate pty quiet quit-on-interrupt reboot resv-ports "
        "spread-job unbuffered use-min-nodes verbose whole x11 stepmgr wait-for-children oom-kill-step test-only";
    // The program is named in a file, is copied to the nodes, or runs where jobmeter's files are not.
    std::string_view unsafe = "multi-prog bcast bcast-exclude send-libs compress container container-id";
} srun_options;

constexpr struct {
    std::string_view with_value = "ABbCcDdeFGiJLMmNnopqrSTtWwx";
    std::string_view with_optional_value = "IKk";
    std::string_view without_value = "EHlOQsuvXZ";
} srun_letters;

}  // namespace jobmeter
