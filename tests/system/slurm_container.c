/*
 * A SPANK plugin that acts when Pyxis does: in task_init, a step's task enters a container that has
 * only /usr. The argument is an empty folder.
 */
#include <sched.h>
#include <stdint.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include <slurm/slurm.h>
#include <slurm/spank.h>

SPANK_PLUGIN(container, 1)

static bool is_script(spank_t spank)
{
    uint32_t step = 0;

    spank_get_item(spank, S_JOB_STEPID, &step);
    return step == SLURM_BATCH_SCRIPT;
}

int slurm_spank_task_init_privileged(spank_t spank, int count, char **words)
{
    if (count != 1 || is_script(spank))
        return 0;
    return unshare(CLONE_NEWNS) || mount("none", words[0], "tmpfs", 0, NULL) || chdir(words[0]) ||
                   mkdir("usr", 0755) || mount("/usr", "usr", NULL, MS_BIND, NULL) ||
                   symlink("usr/lib", "lib") || symlink("usr/lib64", "lib64")
               ? -1
               : 0;
}

int slurm_spank_task_init(spank_t spank, int count, char **words)
{
    if (count != 1 || is_script(spank))
        return 0;
    return unshare(CLONE_NEWUSER) || chroot(words[0]) || chdir("/") ? -1 : 0;
}
