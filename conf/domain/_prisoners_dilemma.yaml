# Gives the class that experiment=uai19_fig1 uses its component id
_target_: emdcli.domains.external.prisoners_dilemma.PrisonersDilemma
