"""A three-level detector on a Cortex-M4. It needs arm-none-eabi-gcc and qemu-system-arm."""

import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from evoae_rs import AnomalyDetector

from bench.common import print_table, sensors

COMPILE = (
    "arm-none-eabi-gcc -std=c99 -Wall -Wextra -Werror -Os -mcpu=cortex-m4 -mthumb "
    "-mfloat-abi=hard -mfpu=fpv4-sp-d16"
)
LINK = "--specs=rdimon.specs -Wl,--section-start=.vectors=0 main.c detector.o -lm -o main.elf"
RUN = "qemu-system-arm -machine mps2-an386 -nographic -semihosting -kernel main.elf"
DETECTOR = '#include "model.h"\nfloat score(const float *row) { return evoae_score(row); }\n'
MAIN = """#include <stdio.h>
float score(const float *row);
void _start(void);
static void reset(void) { *(volatile unsigned *)0xE000ED88 |= 0xFu << 20; _start(); } /* FPU on */
__attribute__((section(".vectors")))
void (*const vectors[])(void) = {(void (*)(void))0x20400000, reset};
int main(void) {
    static float row[640];
    FILE *rows = fopen("rows.bin", "rb");
    while (fread(row, sizeof row, 1, rows)) printf("%.9g\\n", (double)score(row));
    return 0;
}
"""


def main(options):
    train, fresh = np.split((10 * sensors(4200, 640) - 30).astype(np.float32), [4000])
    fresh[:50, :64] = fresh[50:100, :64]
    detector = AnomalyDetector(layers=(128, 128, 128, 128, 8), weight_levels=3).fit(train)
    with TemporaryDirectory() as folder:

        def run(line):
            return subprocess.check_output(line.split(), cwd=folder, text=True, timeout=300)

        detector.export(Path(folder, "model.h"))
        Path(folder, "detector.c").write_text(DETECTOR)
        Path(folder, "main.c").write_text(MAIN)
        fresh.tofile(Path(folder, "rows.bin"))
        run(f"{COMPILE} -fstack-usage -c detector.c")
        run(f"{COMPILE} {LINK}")
        flash = int(run("arm-none-eabi-size detector.o").split()[6])
        frames = Path(folder, "detector.su").read_text().splitlines()
        scores = np.array(run(RUN).split(), float)
    wanted, alarms = -detector.score_samples(fresh), scores > detector.threshold_
    figures = {
        "weights, scales and biases": detector.summary_["bytes"][0],
        "flash": flash,
        "stack, at most": sum(int(line.split()[1]) for line in frames),
        "largest relative difference": np.abs(scores / wanted - 1).max(),
        "alarms that differ": (alarms != (detector.predict(fresh) == -1)).sum(),
        "alarms on 50 faults": alarms[:50].sum(),
        "on 150 normal rows": alarms[50:].sum(),
    }
    print_table("640-128-128-128-128-8 and its mirror", list(figures), [figures.values()])
