# Written by spikeloop $version. See README.md.

ifndef CRAZYFLIE_BASE
$$(error Name your clone of crazyflie-firmware, as in: make CRAZYFLIE_BASE=../crazyflie-firmware)
endif
override CRAZYFLIE_BASE := $$(abspath $$(CRAZYFLIE_BASE))

OOT := $$(CURDIR)
OOT_CONFIG := $$(OOT)/app-config
include $$(CRAZYFLIE_BASE)/tools/make/oot.mk
