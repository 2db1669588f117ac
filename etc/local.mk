# What is installed beside the program: the service, man pages, completion, examples and manual.

systemdunitdir = $(prefix)/lib/systemd/system
sysusersdir = $(prefix)/lib/sysusers.d
completiondir = $(datadir)/bash-completion/completions
examplesdir = $(docdir)/examples

nodist_systemdunit_DATA = %D%/pqrelay.service
dist_sysusers_DATA = %D%/sysusers/pqrelay.conf
dist_completion_DATA = %D%/completion/pqrelay %D%/completion/pqrelay-ldm
dist_examples_DATA = %D%/examples/telescope.conf %D%/examples/hub.conf %D%/examples/centre.conf \
	%D%/prometheus/alerts.yml
clusterdir = $(examplesdir)/cluster
dist_cluster_DATA = %D%/examples/cluster/archive.conf %D%/examples/cluster/hub.conf \
	%D%/examples/cluster/node-1.conf %D%/examples/cluster/node-2.conf \
	%D%/examples/cluster/node-3.conf
nodist_man_MANS = %D%/man/pqrelay.1 %D%/man/pqrelay.conf.5 %D%/man/pqrelay-ldm.7
doc_DATA = README.md $(wildcard $(srcdir)/doc/*.md $(srcdir)/doc/*.png $(srcdir)/doc/*.svg)

EXTRA_DIST += %D%/pqrelay.service.in %D%/man/pqrelay.1.in %D%/man/pqrelay.conf.5.in \
	%D%/man/pqrelay-ldm.7.in %D%/man/help-to-man %D%/man/usage-to-man
EXTRA_DIST += debian/changelog debian/control debian/copyright debian/pqrelay.dirs debian/rules \
	debian/pqrelay.prerm debian/source/format
CLEANFILES += $(nodist_systemdunit_DATA) $(nodist_man_MANS) %D%/man/commands.roff

FILL_IN = $(MKDIR_P) $(@D) && sed -e 's|@bindir[@]|$(bindir)|g' -e 's|@docdir[@]|$(docdir)|g' \
	-e 's|@sysconfdir[@]|$(sysconfdir)|g' -e 's|@version[@]|$(VERSION)|g'

%D%/pqrelay.service: %D%/pqrelay.service.in Makefile
	$(AM_V_GEN)$(FILL_IN) $< >$@

%D%/man/pqrelay.conf.5: %D%/man/pqrelay.conf.5.in Makefile
	$(AM_V_GEN)$(FILL_IN) $< >$@

%D%/man/pqrelay.1: %D%/man/pqrelay.1.in %D%/man/help-to-man pqrelay$(EXEEXT) Makefile
	$(AM_V_at)$(MKDIR_P) $(@D) && $(srcdir)/%D%/man/help-to-man ./pqrelay >%D%/man/commands.roff
	$(AM_V_GEN)$(FILL_IN) -e '/@commands[@]/{r %D%/man/commands.roff' -e 'd;}' $< >$@

%D%/man/pqrelay-ldm.7: %D%/man/pqrelay-ldm.7.in %D%/man/usage-to-man pqrelay$(EXEEXT) Makefile | ldm/pqact
	$(AM_V_GEN)$(FILL_IN) -e 's|@ldmdir[@]|$(ldmdir)|' $< | $(srcdir)/%D%/man/usage-to-man ldm >$@

# Bash looks for a completion under the command's name.
install-data-hook:
	for name in $(LDM_NAMES); do ln -sf pqrelay-ldm '$(DESTDIR)$(completiondir)'/$$name || exit; done

uninstall-hook:
	for name in $(LDM_NAMES); do rm -f '$(DESTDIR)$(completiondir)'/$$name; done
