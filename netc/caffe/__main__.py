from netc.caffe import install
from netc.tools.standin.script import run_script

run_script("netc.caffe", install)
