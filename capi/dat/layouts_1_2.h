/* DAT 1.2's layouts under the names OLD_*, for a file that has included 2.0's headers. */
#ifndef DARTER_DAT_LAYOUTS_1_2_H
#define DARTER_DAT_LAYOUTS_1_2_H

#define dat_lmr_triplet old_dat_lmr_triplet
#define DAT_LMR_TRIPLET OLD_LMR_TRIPLET
#define dat_rmr_triplet old_dat_rmr_triplet
#define DAT_RMR_TRIPLET OLD_RMR_TRIPLET
#define dat_lmr_param old_dat_lmr_param
#define DAT_LMR_PARAM OLD_LMR_PARAM
#define dat_rmr_param old_dat_rmr_param
#define DAT_RMR_PARAM OLD_RMR_PARAM
#define dat_ep_attr old_dat_ep_attr
#define DAT_EP_ATTR OLD_EP_ATTR
#define dat_ep_param old_dat_ep_param
#define DAT_EP_PARAM OLD_EP_PARAM
#define dat_dto_completion_event_data old_dat_dto_completion_event_data
#define DAT_DTO_COMPLETION_EVENT_DATA OLD_DTO_COMPLETION_EVENT_DATA
#define dat_cr_arrival_event_data old_dat_cr_arrival_event_data
#define DAT_CR_ARRIVAL_EVENT_DATA OLD_CR_ARRIVAL_EVENT_DATA
#define dat_event_data old_dat_event_data
#define DAT_EVENT_DATA OLD_EVENT_DATA
#define dat_event old_dat_event
#define DAT_EVENT OLD_EVENT
#define dat_cno_param old_dat_cno_param
#define DAT_CNO_PARAM OLD_CNO_PARAM
#define dat_ia_attr old_dat_ia_attr
#define DAT_IA_ATTR OLD_IA_ATTR
#define dat_provider_attr old_dat_provider_attr
#define DAT_PROVIDER_ATTR OLD_PROVIDER_ATTR

#include "../include/dat/dat_layouts.h"

#undef dat_lmr_triplet
#undef DAT_LMR_TRIPLET
#undef dat_rmr_triplet
#undef DAT_RMR_TRIPLET
#undef dat_lmr_param
#undef DAT_LMR_PARAM
#undef dat_rmr_param
#undef DAT_RMR_PARAM
#undef dat_ep_attr
#undef DAT_EP_ATTR
#undef dat_ep_param
#undef DAT_EP_PARAM
#undef dat_dto_completion_event_data
#undef DAT_DTO_COMPLETION_EVENT_DATA
#undef dat_cr_arrival_event_data
#undef DAT_CR_ARRIVAL_EVENT_DATA
#undef dat_event_data
#undef DAT_EVENT_DATA
#undef dat_event
#undef DAT_EVENT
#undef dat_cno_param
#undef DAT_CNO_PARAM
#undef dat_ia_attr
#undef DAT_IA_ATTR
#undef dat_provider_attr
#undef DAT_PROVIDER_ATTR

#endif
