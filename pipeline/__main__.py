"""`python -m vae_tf_pipeline` is `vae-tf`."""

import sys

from .cli import main

sys.exit(main())
