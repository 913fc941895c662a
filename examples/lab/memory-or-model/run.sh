#!/bin/sh
# run.sh FOLDER: runs the experiment there, or carries it on. It needs the lab extra and Hugging Face.
# The pilot took 1.8 s and 4.1 s an iteration, so 17 iterations fit the plan's 35 minutes.
exec bubblet lab sweep "$(dirname "$0")/scenario.toml" --dir "$1" --seeds 1-5 --iterations 17 --threads 1 --quiet \
  --vary model=HuggingFaceTB/SmolLM2-135M-Instruct:Q4_0,HuggingFaceTB/SmolLM2-360M-Instruct:Q4_0 \
  --vary memory.thoughts=0,3 --vary feedback=false,true
